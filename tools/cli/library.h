// Finding the preload library, and putting it into the environment.

#ifndef SMCSOCK_TOOLS_CLI_LIBRARY_H_
#define SMCSOCK_TOOLS_CLI_LIBRARY_H_

#include <string>

#include "absl/status/statusor.h"

namespace smcsock::cli {

// The one that was built or installed with this smcctl, wherever that is now.
absl::StatusOr<std::string> FindPreload();

// Makes the programs that this process starts load `library`, after whatever
// they preload already.
absl::Status AddToPreload(const std::string& library);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_LIBRARY_H_
