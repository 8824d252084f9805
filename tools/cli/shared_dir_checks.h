// What `smcctl doctor` looks at when SMCSOCK_SHARED_DIR is set.

#ifndef SMCSOCK_TOOLS_CLI_SHARED_DIR_CHECKS_H_
#define SMCSOCK_TOOLS_CLI_SHARED_DIR_CHECKS_H_

#include <string>

#include "tools/cli/checks.h"

namespace smcsock::cli {

// Whether this process can make an offer in `folder`, and others can too.
Finding CheckSharedDir(const std::string& folder);
// Whether the kernel shows both ends of a connection its SYN.
Finding CheckSynProof();

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_SHARED_DIR_CHECKS_H_
