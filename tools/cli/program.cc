#include "tools/cli/program.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

bool IsExecutable(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

// Empty if there is none.
std::string Locate(const std::string& name) {
  if (absl::StrContains(name, '/')) return IsExecutable(name) ? name : "";
  const char* search = std::getenv("PATH");
  for (const absl::string_view directory :
       absl::StrSplit(search != nullptr ? search : "/bin:/usr/bin", ':')) {
    std::string path =
        absl::StrCat(directory.empty() ? "." : directory, "/", name);
    if (IsExecutable(path)) return path;
  }
  return "";
}

// As many of `count` as the file has.
template <typename T>
std::vector<T> ReadArray(const File& file, size_t offset, size_t count) {
  const std::string bytes = file.ReadAt(offset, count * sizeof(T));
  std::vector<T> items(bytes.size() / sizeof(T));
  if (!items.empty()) {
    std::memcpy(items.data(), bytes.data(), items.size() * sizeof(T));
  }
  return items;
}

bool IsGo(const File& file, const Elf64_Ehdr& header) {
  constexpr size_t kMostNames = 65536;
  const auto sections =
      ReadArray<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  if (header.e_shstrndx >= sections.size()) return false;
  const Elf64_Shdr& names = sections[header.e_shstrndx];
  return absl::StrContains(
      file.ReadAt(names.sh_offset, std::min(names.sh_size, kMostNames)),
      ".go.buildinfo");
}

const char* ElfObstacle(const File& file) {
  const auto headers = ReadArray<Elf64_Ehdr>(file, 0, 1);
  if (headers.empty() ||
      std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0) {
    return nullptr;
  }
  const Elf64_Ehdr& header = headers[0];
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64) {
    return "is not an x86-64 program";
  }
  if (IsGo(file, header)) return "is a Go program, which bypasses libc";
  const auto segments =
      ReadArray<Elf64_Phdr>(file, header.e_phoff, header.e_phnum);
  return std::ranges::count(segments, PT_INTERP, &Elf64_Phdr::p_type) == 0
             ? "is statically linked"
             : nullptr;
}

// The loader ignores LD_PRELOAD in a program that gains privilege.
const char* PrivilegeObstacle(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  if ((status.st_mode & S_ISUID) && status.st_uid != getuid()) {
    return "is setuid";
  }
  if ((status.st_mode & S_ISGID) && status.st_gid != getgid()) {
    return "is setgid";
  }
  if (getuid() != 0 &&
      getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return "has file capabilities";
  }
  return nullptr;
}

}  // namespace

std::string Obstacle(const std::string& name) {
  // The kernel's limits for scripts.
  constexpr int kMostInterpreters = 4;
  constexpr size_t kLongestLine = 256;
  std::string path = Locate(name);
  for (int depth = 0; depth <= kMostInterpreters && !path.empty(); ++depth) {
    const File file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    const std::string start = file.ReadAt(0, kLongestLine);
    if (absl::StartsWith(start, "#!")) {
      const std::vector<std::string> words =
          absl::StrSplit(start.substr(2, start.find('\n') - 2),
                         absl::ByAnyChar(" \t"), absl::SkipEmpty());
      path = words.empty() ? "" : Locate(words[0]);
      continue;
    }
    const char* obstacle = PrivilegeObstacle(path);
    if (obstacle == nullptr) obstacle = ElfObstacle(file);
    if (obstacle == nullptr) break;
    return absl::StrCat(path, " ", obstacle, ", so it stays on TCP");
  }
  return "";
}

}  // namespace smcsock::cli
