// How far a link's send queue has got.

#ifndef SMCSOCK_LINKGROUP_SEND_COUNTS_H_
#define SMCSOCK_LINKGROUP_SEND_COUNTS_H_

#include <cstdint>

namespace smcsock::linkgroup {

// Each counts work requests, from the link's start.
struct SendCounts {
  uint64_t posted = 0;
  uint64_t signalled = 0;  // Up to the last one that will give a completion.
  uint64_t completed = 0;
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_SEND_COUNTS_H_
