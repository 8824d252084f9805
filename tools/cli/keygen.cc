// smcctl keygen

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "smc/key/key_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {

int Keygen(const Options& options) {
  const std::string usual = key::PathToWrite().data();
  const std::string path = options.path.empty() ? usual : options.path;
  const int error =
      key::Generate(path.c_str(), options.force ? key::IfExists::kReplace
                                                : key::IfExists::kFail);
  if (error == EEXIST) {
    return Fail(path +
                " exists. --force replaces it; every peer then needs the new "
                "key.");
  }
  if (error == EINVAL) return Fail(path + " is not a regular file");
  if (error != 0) {
    return Fail(
        absl::StrCat("cannot write ", path, ": ", std::strerror(error)));
  }
  std::printf(
      "Wrote a new key to %s\n"
      "Copy it to each peer host, for the user that runs the program, with "
      "mode 0600.\n",
      Printable(path).c_str());
  return 0;
}

}  // namespace smcsock::cli
