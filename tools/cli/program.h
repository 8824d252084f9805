// Starts the program that `smcctl run` was given.

#ifndef SMCSOCK_TOOLS_CLI_PROGRAM_H_
#define SMCSOCK_TOOLS_CLI_PROGRAM_H_

#include <string>
#include <vector>

namespace smcsock::cli {

// As execvp, with a warning if the preload at `library` cannot reach the
// program. Returns an errno, if at all.
int ExecProgram(const std::vector<std::string>& words,
                const std::string& library);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_PROGRAM_H_
