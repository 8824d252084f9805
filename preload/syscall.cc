// syscall(), which takes some programs around the other wrappers.

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/process/process.h"

// The system calls whose wrapper takes the same arguments, and its result type.
// clang-format off
#define SMCSOCK_SAME_AS_LIBC(X)                                               \
  X(int64_t, read) X(int64_t, write) X(int64_t, readv) X(int64_t, writev)     \
  X(int64_t, recvfrom) X(int64_t, sendto) X(int64_t, recvmsg)                 \
  X(int64_t, sendmsg) X(int, recvmmsg) X(int, sendmmsg) X(int64_t, sendfile)  \
  X(int64_t, splice) X(int, socket) X(int, connect) X(int, listen)            \
  X(int, accept) X(int, accept4) X(int, shutdown) X(int, setsockopt)          \
  X(int, getsockopt) X(int, ioctl) X(int, fcntl) X(int, close)                \
  X(int, close_range) X(int, dup) X(int, dup2) X(int, dup3) X(int, poll)      \
  X(int, ppoll) X(int, select) X(int, epoll_create) X(int, epoll_create1)     \
  X(int, epoll_ctl) X(int, epoll_wait) X(int, epoll_pwait)                    \
  X(int, epoll_pwait2) X(int, prctl) X(int, unshare) X(int, setns)            \
  X(int, chroot) X(int, capset)
// clang-format on

namespace smcsock::preload {

using Arguments = std::array<int64_t, 6>;

// The link binds these to our own wrappers.
#define SMCSOCK_DECLARE(type, name)                                          \
  extern "C" type Routed_##name(int64_t, int64_t, int64_t, int64_t, int64_t, \
                                int64_t) asm(#name);
SMCSOCK_SAME_AS_LIBC(SMCSOCK_DECLARE)
SMCSOCK_DECLARE(int64_t, preadv2)
SMCSOCK_DECLARE(int64_t, pwritev2)
SMCSOCK_DECLARE(int, pselect)

namespace {

// libuv sets up a ring of this size only to batch epoll_ctl, and does without.
bool IsLibuvControlRing(int64_t entries, const void* caller) {
  constexpr int64_t kLibuvEntries = 256;
  return static_cast<uint32_t>(entries) == kLibuvEntries &&
         SameObjectExports(caller, "uv_version");
}

std::optional<int64_t> Route(int64_t number, const Arguments& a) {
  switch (number) {
#define SMCSOCK_CASE(type, name) \
  case SYS_##name:               \
    return Routed_##name(a[0], a[1], a[2], a[3], a[4], a[5]);
    SMCSOCK_SAME_AS_LIBC(SMCSOCK_CASE)
    // The kernel has an unused argument for the offset's upper half.
    case SYS_preadv2:
      return Routed_preadv2(a[0], a[1], a[2], a[3], a[5], 0);
    case SYS_pwritev2:
      return Routed_pwritev2(a[0], a[1], a[2], a[3], a[5], 0);
    case SYS_pselect6:
      return Routed_pselect(
          a[0], a[1], a[2], a[3], a[4],
          a[5] != 0 ? *reinterpret_cast<const int64_t*>(a[5]) : 0);
    default:
      return std::nullopt;
  }
}

bool IsFork(int64_t number, const Arguments& a) {
  constexpr uint64_t kShares = CLONE_VM | CLONE_FILES;
  // clone3's arguments start with the flags.
  return number == SYS_fork || (number == SYS_clone && (a[0] & kShares) == 0) ||
         (number == SYS_clone3 && a[0] != 0 &&
          (*reinterpret_cast<const uint64_t*>(a[0]) & kShares) == 0);
}

// The other forms of seccomp only ask what the kernel can do.
bool InstallsFilter(const Arguments& a) {
  const auto operation = static_cast<uint32_t>(a[0]);
  return (operation == SECCOMP_SET_MODE_FILTER && a[2] != 0) ||
         (operation == SECCOMP_SET_MODE_STRICT &&
          static_cast<uint32_t>(a[1]) == 0);
}

}  // namespace

SMCSOCK_WRAP(int64_t, syscall,
             (int64_t number, int64_t a, int64_t b, int64_t c, int64_t d,
              int64_t e, int64_t f)) {
  const auto next = SMCSOCK_NEXT(syscall);
  const auto real = [&] { return next(number, a, b, c, d, e, f); };
  // Another preload may implement read by syscall(SYS_read).
  bool& routing = thread_state.in_syscall;
  if (number == SYS_futex || routing || SignalDeferral::Inside() ||
      !process::Tracking())
    return real();
  const Arguments arguments = {a, b, c, d, e, f};
  {
    routing = true;
    const absl::Cleanup done = [&routing] { routing = false; };
    if (const std::optional<int64_t> result = Route(number, arguments))
      return *result;
  }
  if (IsFork(number, arguments)) return process::Fork(real);
  std::optional<process::Suspension> suspension;
  switch (number) {
    case SYS_seccomp:
      if (InstallsFilter(arguments)) process::EnterSandbox();
      break;
    case SYS_landlock_restrict_self:
    case SYS_setuid:
    case SYS_setreuid:
    case SYS_setresuid:
      suspension.emplace(process::Suspension::For::kCredentials);
      break;
    // Not routed: a vfork child would leave `routing` set in its parent.
    case SYS_execve:
    case SYS_execveat:
      suspension.emplace(process::Suspension::For::kExec);
      break;
    case SYS_io_uring_setup:
      if (IsLibuvControlRing(a, __builtin_return_address(0)))
        return ToErrno(-ENOSYS);
      process::StopUpgrading(Reason::kIoUring);
      break;
    case SYS_exit_group:
      process::Exit();
      break;
    default:
      break;
  }
  return real();
}

}  // namespace smcsock::preload
