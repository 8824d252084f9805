#include "tools/cli/library.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

constexpr const char* kName = "libsmcsock-preload.so";

void Append(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  setenv(variable,
         (old == nullptr || *old == '\0' ? item : absl::StrCat(old, ":", item))
             .c_str(),
         /*replace=*/1);
}

}  // namespace

absl::StatusOr<std::string> FindPreload() {
  const std::filesystem::path self = ReadLink("/proc/self/exe");
  const std::filesystem::path prefix = self.parent_path().parent_path();
  for (const std::filesystem::path& directory :
       {prefix / "lib/smcsock", prefix / "lib/x86_64-linux-gnu/smcsock",
        prefix / "preload",
        std::filesystem::path(self.string() + ".runfiles/smcsock/preload")}) {
    std::string path = directory / kName;
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return absl::NotFoundError(absl::StrCat("cannot find ", kName, " in ",
                                          (prefix / "lib/smcsock").string(),
                                          " or in a build tree"));
}

absl::Status AddToPreload(const std::string& library) {
  const char* preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && absl::StrContains(preloaded, kName)) {
    return absl::OkStatus();
  }
  // The loader has no quoting. It splits LD_PRELOAD at spaces and colons, and
  // LD_LIBRARY_PATH at colons and semicolons.
  if (library.find_first_of(" :") == std::string::npos) {
    Append("LD_PRELOAD", library);
  } else if (library.find_first_of(":;") == std::string::npos) {
    Append("LD_LIBRARY_PATH", std::filesystem::path(library).parent_path());
    Append("LD_PRELOAD", kName);
  } else {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot preload ", library,
        ": the loader would split the path at its colon or semicolon"));
  }
  return absl::OkStatus();
}

}  // namespace smcsock::cli
