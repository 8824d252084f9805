#include "tools/cli/environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

// The library's own parser is the judge, and it speaks only on stderr.
std::vector<std::string> Complaints() {
  constexpr size_t kMost = 65536;
  const File saved(dup(STDERR_FILENO));
  const File captured(memfd_create("complaints", MFD_CLOEXEC));
  dup2(captured.fd(), STDERR_FILENO);
  settings();
  dup2(saved.fd(), STDERR_FILENO);
  std::vector<std::string> lines =
      absl::StrSplit(captured.ReadAt(0, kMost), '\n', absl::SkipEmpty());
  for (std::string& line : lines)
    line.erase(0, line.find(' ') + 1);  // Our pid.
  return lines;
}

}  // namespace

Environment ReadEnvironment() {
  Environment environment{.complaints = Complaints()};
  for (const SettingInfo& info : SettingsTable()) {
    const std::string prefix = absl::StrCat(info.name, "=");
    SettingValue setting{.info = info};
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (absl::StartsWithIgnoreCase(*entry, prefix) &&
          (*entry)[prefix.size()] != '\0') {
        setting.value = *entry + prefix.size();
      }
    }
    setting.ignored = std::ranges::any_of(environment.complaints,
                                          [&prefix](const std::string& line) {
                                            return line.starts_with(prefix);
                                          });
    environment.settings.push_back(setting);
  }
  return environment;
}

}  // namespace smcsock::cli
