// Names the option, flag or call that keeps a connection on TCP.

#ifndef SMCSOCK_TOOLS_CLI_CAUSE_H_
#define SMCSOCK_TOOLS_CLI_CAUSE_H_

#include <string>

#include "smc/state/layout.h"

namespace smcsock::cli {

// Such as "setsockopt SO_TIMESTAMP". Empty if the reason has no such detail.
std::string CauseText(const state::Connection& connection);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_CAUSE_H_
