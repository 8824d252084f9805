#include "smc/launch/program.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/sys.h"
#include "smc/launch/file.h"

namespace smcsock::launch {
namespace {

// The one that has loaded us.
constexpr std::string_view kUsualLoader = "/lib64/ld-linux-x86-64.so.2";

bool IsProgramFile(const char* path, struct stat& status) {
  return sys::Stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
}

// glibc's loader lists its symbol versions near the start of its file.
bool IsRecentGlibc(const char* loader) {
  constexpr std::string_view kOldestVersion = "GLIBC_2.34";
  constexpr uint64_t kSearched = 16 << 10;
  const File file(loader);
  // If it is missing, exec has the better error.
  if (file.fd() < 0) return true;
  std::array<char, 1024> part{};
  for (uint64_t offset = 0; offset < kSearched;
       offset += part.size() - kOldestVersion.size()) {
    const std::string_view text(part.data(),
                                file.ReadSome(offset, BytesOf(part)));
    if (text.find(kOldestVersion) != std::string_view::npos) return true;
  }
  return false;
}

// Otherwise it is a dynamic loader, which is run as a program.
bool IsStaticPie(Segments segments, ReadFile read) {
  constexpr uint64_t kMostEntries = 64;
  const Elf64_Phdr* dynamic = FindSegment(segments, PT_DYNAMIC);
  if (dynamic == nullptr) return true;
  Elf64_Dyn entry{};
  for (uint64_t i = 0;
       i < kMostEntries &&
       read(dynamic->p_offset + i * sizeof entry, BytesOf(entry)) &&
       entry.d_tag != DT_NULL;
       ++i) {
    if (entry.d_tag == DT_FLAGS_1) return (entry.d_un.d_val & DF_1_PIE) != 0;
  }
  return false;
}

// Returns whether `start` is that of a script.
bool ReadInterpreter(std::string_view start, InterpreterPath& path) {
  if (!start.starts_with("#!")) return false;
  start = start.substr(2, path.size() - 2);
  start.remove_prefix(std::min(start.find_first_not_of(" \t"), start.size()));
  path = {};
  std::ranges::copy(start.substr(0, start.find_first_of(" \t\n")),
                    path.begin());
  return true;
}

Kind KindOfPrivilege(const char* path, const struct stat& status, Kind kind) {
  if ((status.st_mode & S_ISUID) != 0 &&
      status.st_uid != sys::Call(SYS_getuid)) {
    return Kind::kSetuid;
  }
  if ((status.st_mode & S_ISGID) != 0 &&
      status.st_gid != sys::Call(SYS_getgid)) {
    return Kind::kSetgid;
  }
  // Only the kernel's exec gives the program what these grant.
  const bool needs_loader = kind == Kind::kStaticGo;
  if (needs_loader && (status.st_mode & S_ISUID) != 0) return Kind::kSetuid;
  if (needs_loader && (status.st_mode & S_ISGID) != 0) return Kind::kSetgid;
  return sys::Call(SYS_getxattr, path, "security.capability", nullptr, 0) > 0 &&
                 (needs_loader || sys::Call(SYS_getuid) != 0)
             ? Kind::kCapabilities
             : kind;
}

}  // namespace

Kind KindOfElf(ReadFile read, InterpreterPath& loader) {
  loader = {};
  const ElfFile elf(read);
  if (elf.status() == ElfFile::Status::kOtherProcessor) {
    return Kind::kOtherProcessor;
  }
  if (elf.status() != ElfFile::Status::kValid) return Kind::kOrdinary;
  if (const Elf64_Phdr* name = FindSegment(elf.segments(), PT_INTERP)) {
    if (name->p_filesz >= loader.size() ||
        !read(name->p_offset, BytesOf(loader).first(name->p_filesz)) ||
        loader.data() == kUsualLoader) {
      loader = {};
    }
    return Kind::kOrdinary;
  }
  if (elf.header().e_type == ET_DYN && !IsStaticPie(elf.segments(), read)) {
    return Kind::kOtherLibc;
  }
  const bool is_go = HasGoMark(
      elf.segments(), [read](const Elf64_Phdr& segment, uint64_t offset,
                             std::span<std::byte> out) {
        return read(segment.p_offset + offset, out);
      });
  if (!is_go) return Kind::kStatic;
  // Go alone has no use for thread-local variables in a static program.
  return FindSegment(elf.segments(), PT_TLS) != nullptr
             ? Kind::kStaticGoWithLibc
             : Kind::kStaticGo;
}

Program Inspect(const char* path) {
  constexpr int kMostInterpreters = 4;  // The kernel's limit.
  Program program;
  struct stat status{};
  for (int depth = 0; depth <= kMostInterpreters && IsProgramFile(path, status);
       ++depth) {
    const File file(path);
    if (ReadInterpreter(file.start(), program.interpreter)) {
      path = program.interpreter.data();
      continue;
    }
    InterpreterPath loader{};
    Kind kind = KindOfElf(file, loader);
    if (kind == Kind::kOtherLibc && IsRecentGlibc(path)) kind = Kind::kOrdinary;
    if (loader[0] != '\0' && !IsRecentGlibc(loader.data())) {
      kind = Kind::kOtherLibc;
    }
    const bool rejects_us =
        kind == Kind::kOtherLibc || kind == Kind::kOtherProcessor;
    program.kind = rejects_us ? kind : KindOfPrivilege(path, status, kind);
    break;
  }
  return program;
}

bool IsExecutable(const char* path) {
  struct stat status{};
  return IsProgramFile(path, status) && sys::Access(path, X_OK) == 0;
}

bool FindOnPath(const char* name, std::span<char> found) {
  const char* variable = std::getenv("PATH");
  std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin";
  const std::string_view file = name;
  for (;;) {
    const size_t colon = rest.find(':');
    std::string_view folder = rest.substr(0, colon);
    if (folder.empty()) folder = ".";
    if (folder.size() + file.size() + 2 <= found.size()) {
      auto end = std::ranges::copy(folder, found.begin()).out;
      *end++ = '/';
      *std::ranges::copy(file, end).out = '\0';
      if (IsExecutable(found.data())) return true;
    }
    if (colon == std::string_view::npos) return false;
    rest.remove_prefix(colon + 1);
  }
}

const char* Obstacle(Kind kind) {
  switch (kind) {
    case Kind::kOrdinary:
      return nullptr;
    case Kind::kStaticGo:
    case Kind::kStatic:
      return "is statically linked";
    case Kind::kStaticGoWithLibc:
      return "is a Go program that is statically linked with a C library";
    case Kind::kOtherLibc:
      return "is built on musl or another C library than glibc 2.34 or later";
    case Kind::kOtherProcessor:
      return "is not an x86-64 program";
    case Kind::kSetuid:
      return "is setuid";
    case Kind::kSetgid:
      return "is setgid";
    case Kind::kCapabilities:
      return "has file capabilities";
  }
  return nullptr;
}

}  // namespace smcsock::launch
