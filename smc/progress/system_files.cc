#include "smc/progress/system_files.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/private_fd.h"
#include "base/sys.h"

namespace smcsock::system_files {
namespace {

PrivateFd Open(const std::string& path) {
  return PrivateFd::OpenBriefly(
      [&] { return sys::Open(path.c_str(), O_RDONLY | O_CLOEXEC); });
}

// Empty if it cannot be read.
std::string ReadStart(const std::string& path) {
  const PrivateFd file = Open(path);
  if (!file) return {};
  std::string text(kPageSize, '\0');
  const int64_t size =
      sys::Call(SYS_read, file.get(), text.data(), text.size());
  text.resize(std::max<int64_t>(size, 0));
  return text;
}

// Finds the line that has `marker`, and returns the rest of it.
std::optional<std::string_view> After(std::string_view lines,
                                      std::string_view marker) {
  const size_t at = lines.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  lines.remove_prefix(at + marker.size());
  return lines.substr(0, lines.find('\n'));
}

}  // namespace

std::optional<size_t> ReadNumber(const std::string& path, int field) {
  std::string text = ReadStart(path);
  for (; field > 0; --field) text = After(text, " ").value_or("");
  if (text.empty()) return std::nullopt;
  size_t number = SIZE_MAX;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// A container may have its own cgroup mounted as the top, and none of the
// group's folders. The walk then comes to it last.
void ForEachCgroup(
    const std::string& root, const std::string& controller,
    absl::FunctionRef<void(const std::string& folder, int version)> visit) {
  const std::string groups = "\n" + ReadStart(root + "/proc/self/cgroup");
  // A system with both versions has the controller in the first.
  std::optional<std::string_view> group = After(groups, ":" + controller + ":");
  // It mounts these two together.
  if (!group) group = After(groups, ":" + controller + ",cpuacct:");
  const int version = group ? 1 : 2;
  if (!group) group = After(groups, "\n0::");
  if (!group) return;
  const std::string mount =
      root + "/sys/fs/cgroup" + (version == 1 ? "/" + controller : "");
  for (std::string_view rest = *group == "/" ? "" : *group;;) {
    visit(mount + std::string(rest), version);
    const size_t slash = rest.rfind('/');
    if (slash == std::string_view::npos) return;
    rest = rest.substr(0, slash);
  }
}

void ForEachNumber(
    const std::string& path,
    absl::FunctionRef<void(int folder, const char* name, int number)> visit) {
  const PrivateFd folder = Open(path);
  if (!folder) return;
  std::vector<std::byte> entries(kPageSize);
  for (;;) {
    const int64_t size =
        sys::Call(SYS_getdents64, folder.get(), entries.data(), entries.size());
    if (size <= 0) return;
    for (int64_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      const std::string_view name = entry->d_name;
      int number = 0;
      if (std::from_chars(name.begin(), name.end(), number).ptr == name.end()) {
        visit(folder.get(), entry->d_name, number);
      }
      at += entry->d_reclen;
    }
  }
}

}  // namespace smcsock::system_files
