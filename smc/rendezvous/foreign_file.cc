#include "smc/rendezvous/foreign_file.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock::foreign_file {
namespace {

constexpr size_t kMostThreads = 16;
constexpr size_t kStackSize = 4096;
constexpr Nanos kPause = 20 * kMicrosecond;

struct Closer {
  alignas(std::max_align_t) std::array<std::byte, kStackSize> stack{};
  std::atomic<pid_t> thread{0};  // The kernel clears it when the thread ends.
  int fd = 0;
  int socket = 0;
};
constinit std::array<Closer, kMostThreads> closers;

Closer* FindFreeCloser() {
  auto* const found = std::ranges::find_if(
      closers, [](const Closer& closer) { return closer.thread == 0; });
  return found != closers.end() ? found : nullptr;
}

// Unlike fstat, these ask no file system.
bool IsSocket(int fd) { return sys::GetIntOption(fd, SOL_SOCKET, SO_TYPE) > 0; }
bool IsMemory(int fd) { return sys::Call(SYS_fcntl, fd, F_GET_SEALS) >= 0; }

// It has no thread-local storage of its own.
[[gnu::no_sanitize("address", "thread")]] int Run(void* argument) {
  const auto* closer = static_cast<const Closer*>(argument);
  return static_cast<int>(
      sys::Call(SYS_dup3, closer->socket, closer->fd, O_CLOEXEC));
}

}  // namespace

bool MayReceive() { return FindFreeCloser() != nullptr; }

bool Replace(int fd, int socket) {
  if (IsMemory(fd) || IsSocket(fd)) return false;
  Closer& closer = *FindFreeCloser();
  closer.fd = fd;
  closer.socket = socket;
  // Not a pthread, since libc's setuid would wait for that.
  constexpr int kFlags = CLONE_VM | CLONE_FILES | CLONE_FS | CLONE_SIGHAND |
                         CLONE_THREAD | CLONE_PARENT_SETTID |
                         CLONE_CHILD_CLEARTID;
  clone(Run, closer.stack.data() + kStackSize, kFlags, &closer, &closer.thread,
        nullptr, &closer.thread);
  // The number changes hands before the wait for the old file begins.
  while (closer.thread != 0 && !IsSocket(fd)) sys::SleepFor(kPause);
  return true;
}

}  // namespace smcsock::foreign_file
