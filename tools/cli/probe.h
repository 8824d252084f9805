// A real connection between two preloaded processes, for `smcctl doctor`.

#ifndef SMCSOCK_TOOLS_CLI_PROBE_H_
#define SMCSOCK_TOOLS_CLI_PROBE_H_

#include <string>

#include "absl/status/status.h"

namespace smcsock::cli {

// The hidden command that runs ProbeMain.
inline constexpr const char* kProbeCommand = "doctor-probe";

// Starts smcctl again with `library` preloaded. OK if bytes crossed a ring and
// came back intact.
absl::Status RunProbe(const std::string& library);

// Prints what went wrong, if anything, and returns the exit status.
int ProbeMain();

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_PROBE_H_
