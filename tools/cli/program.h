// Tells the programs that a preload cannot reach.

#ifndef SMCSOCK_TOOLS_CLI_PROGRAM_H_
#define SMCSOCK_TOOLS_CLI_PROGRAM_H_

#include <string>

namespace smcsock::cli {

// A sentence on why `name`, which is looked up as execvp does, cannot be
// accelerated. Empty if no reason is known.
std::string Obstacle(const std::string& name);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_PROGRAM_H_
