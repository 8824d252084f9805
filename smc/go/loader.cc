// smcsock-go-loader: a dynamic program, and so one that has the preload, which
// maps a static Go program into itself and enters it. It is started with that
// program's arguments. On any doubt it execs the program instead.

#include "smc/go/loader.h"

#include <alloca.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "base/arch.h"
#include "base/sys.h"
#include "smc/launch/elf_file.h"
#include "smc/launch/file.h"
#include "smc/launch/names.h"

namespace smcsock::go {
namespace {

using launch::ElfFile;
using launch::File;
using launch::FileIdentity;

// Go keeps its goroutine at %fs:-8. That is where a program's only thread-local
// variable lies, so no library's does.
thread_local void* volatile goroutine = nullptr;

bool HasSlotForGo() {
  return static_cast<const volatile void*>(&goroutine + 1) ==
         __builtin_thread_pointer();
}

bool Map(int fd, const Elf64_Phdr& segment) {
  const uint64_t slack = segment.p_vaddr % kPageSize;
  auto* start = reinterpret_cast<char*>(segment.p_vaddr - slack);
  const int access = PROT_READ |
                     ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                     ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  const size_t from_file = slack + segment.p_filesz;
  if (mmap(start, slack + segment.p_memsz, access & ~PROT_EXEC,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != start ||
      mmap(start, from_file, access, MAP_PRIVATE | MAP_FIXED, fd,
           static_cast<off_t>(segment.p_offset - slack)) != start) {
    return false;
  }
  if (segment.p_memsz > segment.p_filesz) {
    std::memset(start + from_file, 0, -from_file % kPageSize);
  }
  return true;
}

bool MapAll(const File& file, const ElfFile& elf) {
  struct stat status{};
  return fstat(file.fd(), &status) == 0 && elf.IsMappable(status.st_size) &&
         std::ranges::all_of(elf.segments(), [&](const Elf64_Phdr& segment) {
           return segment.p_type == PT_LOAD
                      ? Map(file.fd(), segment)
                      : segment.p_type != PT_INTERP && segment.p_type != PT_TLS;
         });
}

// What the kernel would have told the program in place of `entry`.
uint64_t AuxiliaryValue(const Elf64_auxv_t& entry, const ElfFile& elf,
                        const char* path) {
  const Elf64_Phdr& first = *launch::FindSegment(elf.segments(), PT_LOAD);
  switch (entry.a_type) {
    case AT_PHDR:
      return first.p_vaddr - first.p_offset + elf.header().e_phoff;
    case AT_PHNUM:
      return elf.segments().size();
    case AT_BASE:
      return 0;
    case AT_ENTRY:
      return elf.header().e_entry;
    case AT_EXECFN:
      return reinterpret_cast<uint64_t>(path);
    default:
      return entry.a_un.a_val;
  }
}

// Lays the stack out as exec does, and jumps.
[[noreturn]] void Enter(const ElfFile& elf, const char* path,
                        std::span<char*> arguments,
                        const Elf64_auxv_t* auxiliary) {
  size_t variables = 0;
  while (environ[variables] != nullptr) ++variables;
  size_t entries = 1;
  while (auxiliary[entries - 1].a_type != AT_NULL) ++entries;
  const size_t words = arguments.size() + variables + 3 + 2 * entries;
  auto* stack = static_cast<uint64_t*>(alloca(words * sizeof(uint64_t)));
  uint64_t* next = stack;
  *next++ = arguments.size();
  for (const auto strings : {arguments, std::span(environ, variables)}) {
    for (const char* text : strings) *next++ = reinterpret_cast<uint64_t>(text);
    *next++ = 0;
  }
  for (const Elf64_auxv_t& entry : std::span(auxiliary, entries)) {
    *next++ = entry.a_type;
    *next++ = AuxiliaryValue(entry, elf, path);
  }
  asm volatile("mov %0, %%rsp; xor %%edx, %%edx; jmp *%1"
               :
               : "D"(stack), "S"(elf.header().e_entry)
               : "memory");
  __builtin_unreachable();
}

// See kProgramVariable.
struct Program {
  const char* path = nullptr;
  int fd = -1;
};

Program OpenProgram(const char* variable) {
  const char* identity = std::strchr(variable, ' ');
  const char* path = identity ? std::strchr(++identity, ' ') : nullptr;
  if (path == nullptr) return {};
  int fd = -1;
  std::from_chars(variable, identity, fd);
  // An action of posix_spawn may have put another file there.
  const bool inherited =
      path != identity &&
      FileIdentity(fd).text() == std::string_view(identity, path);
  if (inherited) sys::Call(SYS_fcntl, fd, F_SETFD, FD_CLOEXEC);
  ++path;
  return {path, inherited ? fd
                          : static_cast<int>(sys::Open(
                                path, O_RDONLY | O_CLOEXEC | O_NONBLOCK))};
}

bool Names(const char* path, const File& file) {
  return path != nullptr &&
         FileIdentity(File(path).fd()).text() == FileIdentity(file.fd()).text();
}

// Returns nothing if the program has to run by itself.
std::optional<ElfFile> Load(const char* path, const File& file) {
  // It stands in for /proc/self/exe.
  const char* absolute = realpath(path, nullptr);
  if (smcsock_serve_go == nullptr || !HasSlotForGo() ||
      !Names(absolute, file)) {
    return std::nullopt;
  }
  const ElfFile elf(file);
  // With no segments it is refused like any other program that cannot be read.
  const size_t segments = MapAll(file, elf) ? elf.segments().size() : 0;
  if (!smcsock_serve_go(elf.segments().data(), segments, absolute)) {
    return std::nullopt;
  }
  const char* slash = std::strrchr(path, '/');
  sys::Call(SYS_prctl, PR_SET_NAME, slash != nullptr ? slash + 1 : path);
  return elf;
}

// libc's execve would be the preload's, which would choose the loader again.
int64_t Exec(const char* path, const File& file, char** arguments) {
  // By its path if possible, since the process is named after that.
  if (Names(path, file)) sys::Call(SYS_execve, path, arguments, environ);
  return file.fd() < 0 ? file.fd()
                       : sys::Call(SYS_execveat, file.fd(), "", arguments,
                                   environ, AT_EMPTY_PATH);
}

// Returns -errno, if at all.
int64_t Run(Program program, std::span<char*> arguments,
            const Elf64_auxv_t* auxiliary) {
  std::optional<File> file(program.fd);
  const std::optional<ElfFile> elf = Load(program.path, *file);
  if (!elf) return Exec(program.path, *file, arguments.data());
  file.reset();
  Enter(*elf, program.path, arguments, auxiliary);
}

}  // namespace
}  // namespace smcsock::go

int main(int count, char** arguments) {
  constexpr int kCannotRun = 126;
  // The vector follows the environment that exec made, which follows the
  // arguments. Removing a variable there leaves more than one null at its end.
  char** end = arguments + count + 1;
  while (*end != nullptr) ++end;
  while (*end == nullptr) ++end;
  const char* variable = smcsock::launch::kProgramVariable.data();
  const char* value = std::getenv(variable);
  const auto program = smcsock::go::OpenProgram(value != nullptr ? value : "");
  if (program.path == nullptr) {
    std::fputs("smcsock-go-loader: use `smcctl run PROGRAM` instead\n", stderr);
    return kCannotRun;
  }
  unsetenv(variable);
  const int64_t error =
      smcsock::go::Run(program, {arguments, static_cast<size_t>(count)},
                       reinterpret_cast<const Elf64_auxv_t*>(end));
  std::fprintf(stderr, "smcsock-go-loader: cannot run the program: %s\n",
               std::strerror(static_cast<int>(-error)));
  return kCannotRun;
}
