// One wait on an epoll set, over both its rings and the kernel's descriptors.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_WAITER_H_
#define SMCSOCK_SMC_WAIT_EPOLL_WAITER_H_

#include <sys/epoll.h>

#include <csignal>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "smc/socket/fd_table.h"
#include "smc/wait/epoll_core.h"

namespace smcsock {

class EpollWaiter {
 public:
  // What the waits on one set remember, to be fair to rings and to the kernel.
  struct Pacing {
    Relaxed<Nanos> kernel_due;  // By RoughNow().
    Relaxed<bool> rings_first;
  };

  // `set` owns `core`. Another thread may close it during the wait.
  EpollWaiter(const Tracked& set, EpollCore& core, Pacing& pacing,
              std::span<epoll_event> events, const sigset_t* mask)
      : set_(set),
        generation_(set.generation()),
        core_(core),
        pacing_(pacing),
        events_(events),
        mask_(mask) {}

  // `kernel` makes the application's own call, and is used while the kernel
  // serves every member. Returns a count or -errno. A cancellation point.
  int Run(Nanos timeout, absl::FunctionRef<int()> kernel);

 private:
  bool Closed() const { return set_.generation() != generation_; }
  // The kernel's set, or -1 once it has been closed.
  int KernelSet() const;
  int RunOnce(Nanos timeout, absl::FunctionRef<int()> kernel);
  int WaitWithRings(Nanos timeout);
  int Spin(Nanos timeout);
  // These two return the count of events, which may be 0, or -errno.
  int Look(bool ask_kernel);
  int Sleep(Nanos deadline);
  // Adds ready members to the `count` events that the kernel gave.
  int AddMembers(int count, uint32_t adoptions_before);

  const Tracked& set_;
  const uint32_t generation_;
  EpollCore& core_;
  Pacing& pacing_;
  const std::span<epoll_event> events_;
  const sigset_t* const mask_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_WAITER_H_
