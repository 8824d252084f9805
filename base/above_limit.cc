#include "base/above_limit.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>

#include "base/glibc.h"
#include "base/sys.h"

// glibc's clone under its other name, which no wrapper or sanitizer replaces.
extern "C" int __clone(int (*function)(void*), void* stack, int flags,
                       void* argument, ...);

namespace smcsock {
namespace {

struct Request {
  int fd;
  int from;
  rlimit raised;
  int64_t result = -EAGAIN;
};

alignas(16) constinit std::array<std::byte, 16 << 10> helper_stack{};

// Returns 0 or -errno.
int64_t ExchangeLimit(const rlimit& limit, rlimit* old) {
  return sys::Call(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, old);
}

void Duplicate(Request& request) {
  request.result =
      sys::Call(SYS_fcntl, request.fd, F_DUPFD_CLOEXEC, request.from);
}

// With no other thread and no signal, nothing of ours can look meanwhile.
void RaiseBriefly(Request& request) {
  rlimit before{};
  if (ExchangeLimit(request.raised, &before) < 0) return;
  Duplicate(request);
  rlimit found = request.raised;
  const bool restored = ExchangeLimit(before, &found) == 0;
  // Another process has set our limit meanwhile, and its value stands.
  if (restored && (found.rlim_cur != request.raised.rlim_cur ||
                   found.rlim_max != request.raised.rlim_max)) {
    ExchangeLimit(found, nullptr);
  }
}

// After unshare(CLONE_NEWPID), a child would be the init of the new namespace,
// and its exit would end that namespace.
bool ChildrenShareOurPids() {
  struct stat ours{};
  struct stat theirs{};
  return sys::Stat("/proc/thread-self/ns/pid", &ours) == 0 &&
         sys::Stat("/proc/thread-self/ns/pid_for_children", &theirs) == 0 &&
         ours.st_ino == theirs.st_ino;
}

// Threads share their limits. A child has its own, and can still share the
// descriptor table. This one sends no SIGCHLD, so `wait` does not see it.
void AskHelper(Request& request) {
  const auto helper = [](void* argument) {
    Request& asked = *static_cast<Request*>(argument);
    if (ExchangeLimit(asked.raised, nullptr) == 0) Duplicate(asked);
    return 0;
  };
  const int saved = errno;
  const int child =
      __clone(helper, helper_stack.data() + helper_stack.size(),
              CLONE_VM | CLONE_FILES | CLONE_VFORK | CLONE_UNTRACED, &request);
  errno = saved;
  if (child > 0) sys::Call(SYS_wait4, child, nullptr, __WCLONE, nullptr);
}

}  // namespace

int64_t DuplicateAboveLimit(int fd, int from, const rlimit& limit,
                            bool own_thread) {
  Request request{fd, from, {limit.rlim_max, limit.rlim_max}};
  const uint64_t all = ~uint64_t{0};
  uint64_t mask = 0;
  sys::Call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
  if (glibc::IsSingleThreaded()) {
    RaiseBriefly(request);
  } else if (own_thread || ChildrenShareOurPids()) {
    AskHelper(request);
  }
  sys::Call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  return request.result;
}

}  // namespace smcsock
