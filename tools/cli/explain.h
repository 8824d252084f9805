// Makes the reasons for staying on TCP more exact. A process knows only its own
// end of a connection, and only as of its last attempt. smcctl can see both
// ends, as they are now.

#ifndef SMCSOCK_TOOLS_CLI_EXPLAIN_H_
#define SMCSOCK_TOOLS_CLI_EXPLAIN_H_

#include <string>

#include "tools/cli/snapshot.h"

namespace smcsock::cli {

// TakeSnapshot, with those reasons.
Snapshot TakeExplainedSnapshot(const Filter& filter);

// For a connection on TCP.
std::string WhyOnTcp(const Connection& connection);
std::string Remedy(const Connection& connection);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_EXPLAIN_H_
