// smcctl run

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tools/cli/commands.h"
#include "tools/cli/library.h"
#include "tools/cli/program.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {

int Run(const Options& options) {
  // As env and nice have them.
  constexpr int kOwnFailure = 125;
  constexpr int kCannotRun = 126;
  constexpr int kNotFound = 127;

  const absl::StatusOr<std::string> library = FindPreload();
  const absl::Status status =
      library.ok() ? AddToPreload(*library) : library.status();
  if (!status.ok()) {
    Warn(std::string(status.message()));
    return kOwnFailure;
  }

  // A program's own ASan runtime would refuse to start behind a preload, for
  // fear that it hides the interceptors. Our wrappers pass their calls on to
  // them.
  const char* asan = std::getenv("ASAN_OPTIONS");
  setenv("ASAN_OPTIONS",
         absl::StrCat("verify_asan_link_order=0:", asan != nullptr ? asan : "")
             .c_str(),
         1);

  const int error = ExecProgram(options.program, *library);
  const std::string& name = options.program.front();
  Warn(absl::StrCat("cannot run ", name, ": ", std::strerror(error)));
  return error == ENOENT ? kNotFound : kCannotRun;
}

}  // namespace smcsock::cli
