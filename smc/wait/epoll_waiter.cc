#include "smc/wait/epoll_waiter.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/wait/signal_mask.h"
#include "smc/wait/sleep_cost.h"
#include "smc/wait/sleeper.h"
#include "smc/wait/sleeper_count.h"
#include "smc/wait/spinner.h"

namespace smcsock {
namespace {

// How long kernel descriptors may go unchecked while rings are ready, and how
// much sooner they are checked when there is nothing else to do.
constexpr Nanos kKernelInterval = 25 * kMicrosecond;
constexpr Nanos kIdleHeadStart = 20 * kMicrosecond;
// Until a spin has lasted this long, a reply may be about to come.
constexpr Nanos kIdleAfter = kMicrosecond;
// How long a member that the kernel has refused may go unchecked.
constexpr Nanos kRefusedInterval = 10 * kMillisecond;
constexpr int kMostTries = 4;

}  // namespace

int EpollWaiter::KernelSet() const {
  const int number = core_.fd();
  // A later set has its generation before it has its number.
  std::atomic_thread_fence(std::memory_order_acquire);
  return Closed() ? -1 : number;
}

int EpollWaiter::Run(Nanos timeout, absl::FunctionRef<int()> kernel) {
  // A member that moves between the kernel and us can slip between our looks.
  // A longer wait finds it later.
  for (int tries = 1;; ++tries) {
    const uint32_t moves = core_.moves();
    const int count = RunOnce(timeout, kernel);
    if (count != 0 || timeout != 0 || core_.moves() == moves ||
        tries == kMostTries)
      return count;
  }
}

int EpollWaiter::RunOnce(Nanos timeout, absl::FunctionRef<int()> kernel) {
  if (!core_.serving()) {
    const Nanos deadline = timeout == 0 ? 0 : DeadlineAfter(timeout);
    // Pairs with EpollCore::AddSource: we see its member, or it wakes us.
    SleeperCount::Scope asleep(core_.sleepers());
    const OnJump on_jump([&] { asleep.Leave(); });
    if (!core_.serving()) {
      const int count = core_.kernel_edges().Wait(events_.size(), kernel);
      asleep.Leave();
      if (count <= 0) return count;
      const int theirs = core_.TakeOwnEvents(events_.first(count));
      if (theirs > 0) {
        if (theirs < count) core_.AfterWait();
        return theirs;
      }
      if (timeout != 0) timeout = std::max<Nanos>(TimeLeft(deadline), 0);
    }
  }
  const int count = WaitWithRings(timeout);
  if (count == -EINTR) DeliverUnderMask(mask_);
  return count;
}

int EpollWaiter::WaitWithRings(Nanos timeout) {
  const SignalDeferral deferral;
  const SignalDeferral::WaitMask wait_mask(mask_);
  const absl::Cleanup after = [this] { core_.AfterWait(); };
  core_.CheckRefused();
  const Nanos until_due = pacing_.kernel_due - RoughNow();
  // The second test catches a counter that jumped back.
  const bool due = until_due <= 0 || until_due > kKernelInterval;
  int count = Look(due);
  if (count == 0 && timeout == 0 && !due) count = Look(true);
  if (count != 0 || timeout == 0) return count;

  const Nanos deadline = DeadlineAfter(timeout);
  count = Spin(timeout);
  if (count != 0) return count;
  for (;;) {
    if (SignalDeferral::Signalled()) return -EINTR;
    count = Sleep(deadline);
    if (count != 0 || TimeLeft(deadline) <= 0) return count;
    if (Closed()) return -EBADF;
  }
}

int EpollWaiter::Spin(Nanos timeout) {
  // Between two readings of the clock we look only at these, with no lock.
  const EpollSources::List likely = core_.FewPolledSources();
  Spinner spinner(timeout);
  const Nanos idle_at = spinner.now() + kIdleAfter;
  for (Nanos looked_at = 0; spinner.Continue();) {
    int count = 0;
    if (likely.empty() || looked_at != spinner.now()) {
      looked_at = spinner.now();
      count = Look(looked_at >=
                   std::max(idle_at, pacing_.kernel_due - kIdleHeadStart));
    } else if (const auto busy =
                   std::ranges::find_if(likely, &EventSource::MayHaveWork);
               busy != likely.end()) {
      busy->PollLocking();
      count = AddMembers(0, 0);
    }
    if (count != 0) return count;
  }
  return 0;
}

int EpollWaiter::Look(bool ask_kernel) {
  const uint32_t adoptions = core_.adoptions();
  bool ready = core_.PollSources(/*thorough=*/ask_kernel);
  size_t room = ask_kernel ? events_.size() : 0;
  // When both have more than fits, they share the room, or take turns.
  if (ask_kernel && ready) {
    pacing_.rings_first = !pacing_.rings_first;
    room = (room + (pacing_.rings_first ? 0 : 1)) / 2;
  }
  int count = 0;
  if (room > 0) {
    count = core_.kernel_edges().Wait(room, [&] {
      return sys::Call(SYS_epoll_pwait, KernelSet(), events_.data(), room, 0,
                       nullptr);
    });
    if (count < 0) return count;
    const bool full = static_cast<size_t>(count) == room;
    ready |= count > 0;
    if (count > 0) count = core_.TakeOwnEvents(events_.first(count));
    // Active kernel descriptors are checked on every call.
    pacing_.kernel_due = count > 0 || full ? 0 : RoughNow() + kKernelInterval;
  }
  return ready ? AddMembers(count, adoptions) : count;
}

int EpollWaiter::Sleep(Nanos deadline) {
  core_.CheckRefused();
  core_.ArmSources();
  core_.ServeAlerts();
  uint32_t adoptions = 0;
  std::optional<SleeperCount::Scope> asleep;
  {
    const Lock lock(core_.mutex());
    if (Closed()) return -EBADF;
    if (const int count = core_.Collect(events_)) return count;
    if (!core_.PrepareToSleep()) return 0;
    adoptions = core_.adoptions();
    asleep.emplace(core_.sleepers());
  }
  const Nanos longest = core_.has_refused() ? kRefusedInterval : kNever;
  int count = core_.kernel_edges().Wait(events_.size(), [&] {
    const SleepCost cost;
    return sys::CallCancellable(
        SYS_epoll_pwait2, KernelSet(), events_.data(), events_.size(),
        SignalDeferral::SleepTimeout(std::min(TimeLeft(deadline), longest)),
        mask_, sizeof(uint64_t));
  });
  asleep.reset();
  if (count < 0) return count;
  if (count == 0 && SignalDeferral::Signalled()) return -EINTR;
  count = core_.TakeOwnEvents(events_.first(count));
  pacing_.kernel_due = count > 0 ? 0 : RoughNow() + kKernelInterval;
  return AddMembers(count, adoptions);
}

int EpollWaiter::AddMembers(int count, uint32_t adoptions_before) {
  // A member may go back to the kernel with an event that is due.
  if (core_.ServeAlerts()) pacing_.kernel_due = 0;
  const Lock lock(core_.mutex());
  // The kernel may have reported a socket that has become ours since. A second
  // event for it would send the caller into a read that blocks.
  if (count > 0 && core_.adoptions() != adoptions_before) return count;
  if (Closed()) return count;
  return count + core_.Collect(events_.subspan(count));
}

}  // namespace smcsock
