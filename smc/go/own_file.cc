#include "smc/go/own_file.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/sys.h"

namespace smcsock::go::own_file {
namespace {

constinit const char* program = nullptr;
constinit std::array<char, 32> link_by_number{};

// A call that takes a path, and the flag that keeps it from following a link.
struct PathCall {
  int64_t number;
  size_t path;
  size_t flags;
  int64_t no_follow;
};
constexpr auto kCalls = std::to_array<PathCall>({
    {SYS_readlinkat, 1, 0, 0},
    {SYS_readlink, 0, 0, 0},
    {SYS_openat, 1, 2, O_NOFOLLOW},
    {SYS_open, 0, 1, O_NOFOLLOW},
    {SYS_newfstatat, 1, 3, AT_SYMLINK_NOFOLLOW},
    {SYS_statx, 1, 2, AT_SYMLINK_NOFOLLOW},
    {SYS_stat, 0, 0, 0},
});

const PathCall* Find(int64_t number) {
  if (program == nullptr) return nullptr;
  const auto* call = std::ranges::find(kCalls, number, &PathCall::number);
  return call != kCalls.end() ? call : nullptr;
}

int64_t ReadLink(char* buffer, int room) {
  if (room <= 0) return -EINVAL;
  const size_t size = strnlen(program, room);
  std::copy_n(program, size, buffer);
  return static_cast<int64_t>(size);
}

}  // namespace

void Set(const char* path) {
  program = path;
  snprintf(link_by_number.data(), link_by_number.size(), "/proc/%d/exe",
           static_cast<int>(sys::Call(SYS_getpid)));
}

const char* Resolve(const char* path) {
  if (program == nullptr || path == nullptr) return path;
  const bool is_link = std::strcmp(path, "/proc/self/exe") == 0 ||
                       std::strcmp(path, "/proc/thread-self/exe") == 0 ||
                       std::strcmp(path, link_by_number.data()) == 0;
  return is_link ? program : path;
}

bool Concerns(int64_t number) { return Find(number) != nullptr; }

std::optional<int64_t> Serve(int64_t number, syscalls::Arguments arguments) {
  const PathCall* call = Find(number);
  if (call == nullptr || (arguments[call->flags] & call->no_follow) != 0 ||
      Resolve(reinterpret_cast<const char*>(arguments[call->path])) !=
          program) {
    return std::nullopt;
  }
  if (number == SYS_readlinkat || number == SYS_readlink) {
    return ReadLink(reinterpret_cast<char*>(arguments[call->path + 1]),
                    static_cast<int>(arguments[call->path + 2]));
  }
  arguments[call->path] = sys::Word(program);
  const auto [a, b, c, d, e, f] = arguments;
  return sys::Raw(number, a, b, c, d, e, f);
}

}  // namespace smcsock::go::own_file
