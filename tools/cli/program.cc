#include "tools/cli/program.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "smc/launch/file.h"
#include "smc/launch/launch.h"
#include "smc/launch/names.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

void Report(const char* path, const char* obstacle) {
  Warn(absl::StrCat("warning: ", path, " ", obstacle, ", so it stays on TCP"));
}

}  // namespace

int ExecProgram(const std::vector<std::string>& words,
                const std::string& library) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) {
    arguments.push_back(const_cast<char*>(word.c_str()));
  }
  arguments.push_back(nullptr);
  // The library then warns of the program's children.
  setenv(launch::kRunVariable.data(),
         launch::FileIdentity(STDERR_FILENO).text().data(), /*replace=*/1);
  const int64_t result =
      launch::Launch({arguments[0], launch::Request::Lookup::kSearch, environ,
                      library.c_str(), Report},
                     [&](const char* path, launch::Strings environment) {
                       execvpe(path, arguments.data(), environment);
                       return -errno;
                     });
  return static_cast<int>(-result);
}

}  // namespace smcsock::cli
