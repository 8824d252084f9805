// The names of the reasons why a link ends.

#ifndef SMCSOCK_WR_LINK_FAILURE_H_
#define SMCSOCK_WR_LINK_FAILURE_H_

#include "wr/types.h"

namespace smcsock::wr {

struct FailureWords {
  const char* name;  // A stable identifier, such as "port_down".
  const char* text;
};
// Accepts numbers from a later release.
FailureWords Describe(LinkFailure failure);

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_LINK_FAILURE_H_
