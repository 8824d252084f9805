// smcctl keygen

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/settings.h"
#include "smc/key/key_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/key_check.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Root means to replace the key in use, and not to hide it behind a new one.
std::string DefaultPath(bool force) {
  std::string in_use = key::PathToRead().data();
  if (force && geteuid() == 0 && Exists(in_use)) return in_use;
  return key::PathToWrite().data();
}

}  // namespace

int Keygen(const Options& options) {
  const std::string path =
      options.path.empty() ? DefaultPath(options.force) : options.path;
  const int error =
      key::Generate(path.c_str(), options.force ? key::IfExists::kReplace
                                                : key::IfExists::kFail);
  if (error == EEXIST) {
    return Fail(path +
                " exists. --force replaces it; every peer then needs the new "
                "key.");
  }
  if (error == EINVAL) return Fail(path + " is not a regular file");
  if (error == EPERM && Exists(path)) {
    return Fail("cannot replace " + path +
                " and keep its owner and group: run this as root");
  }
  if (error != 0) {
    return Fail(
        absl::StrCat("cannot write ", path, ": ", std::strerror(error)));
  }
  std::printf("Wrote a new key to %s\n", Printable(path).c_str());
  if (const key::Loaded loaded = key::Load(path.c_str());
      loaded.reason == Reason::kNone) {
    std::printf("Its fingerprint is %s, and it is for %s.\n",
                Fingerprint(loaded.key).c_str(),
                Printable(Readers(path)).c_str());
  }
  std::puts("Copy it to each peer host. `smcctl doctor` checks a copy.");
  if (const std::string shared(key::kSystemPath);
      options.path.empty() && settings().key_file[0] == '\0' &&
      path != shared && Exists(shared)) {
    std::printf("The services' key, %s, is unchanged.\n", shared.c_str());
  }
  return 0;
}

}  // namespace smcsock::cli
