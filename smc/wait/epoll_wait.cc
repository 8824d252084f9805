// Waiting on an epoll set.

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/wait/epoll_set.h"
#include "smc/wait/epoll_tag.h"
#include "smc/wait/signal_mask.h"
#include "smc/wait/sleeper.h"
#include "smc/wait/spinner.h"

namespace smcsock {
namespace {

// How long kernel descriptors may go unchecked while rings are ready, and how
// much sooner they are checked when there is nothing else to do.
constexpr Nanos kKernelInterval = 25 * kMicrosecond;
constexpr Nanos kIdleHeadStart = 20 * kMicrosecond;

using Links = absl::InlinedVector<EventSource, 4>;

}  // namespace

int EpollSet::DropTagged(std::span<epoll_event> events) {
  return static_cast<int>(
      std::remove_if(events.begin(), events.end(), epoll_tag::IsOurs) -
      events.begin());
}

int EpollSet::KernelSet(const Request& request) const {
  const int number = fd();
  // A later set has its generation before it has its number.
  std::atomic_thread_fence(std::memory_order_acquire);
  return ClosedSince(request) ? -1 : number;
}

int EpollSet::Wait(int set_fd, std::span<epoll_event> events, Nanos timeout,
                   const sigset_t* mask, absl::FunctionRef<int()> kernel) {
  const Request request{events, mask, generation()};
  if (FdTable::Get(set_fd) != this) [[unlikely]] {
    const int count = kernel();
    return count > 0 ? DropTagged(events.first(count)) : count;
  }
  if (needs_claim_) [[unlikely]] {
    ClaimMembers();
  }
  if (adopted_.load(std::memory_order_relaxed) == 0) {
    const Nanos deadline = timeout == 0 ? 0 : DeadlineAfter(timeout);
    // Pairs with AddLink: we see the member, or it rings for us.
    ++sleepers_;
    bool counted = true;
    const auto leave = [&] {
      if (std::exchange(counted, false)) --sleepers_;
    };
    const absl::Cleanup on_return = leave;
    const OnJump on_jump(leave);
    if (adopted_ == 0) {
      const int count = AskKernel(events.size(), kernel);
      leave();
      if (count <= 0) return count;
      const int theirs = Digest(events.first(count));
      if (theirs > 0) {
        if (theirs < count) AfterWait();
        return theirs;
      }
      if (timeout != 0) timeout = std::max<Nanos>(TimeLeft(deadline), 0);
    }
  }
  const int count = WaitWithRings(request, timeout);
  if (count == -EINTR) DeliverUnderMask(mask);
  return count;
}

int EpollSet::WaitWithRings(const Request& request, Nanos timeout) {
  const SignalDeferral deferral;
  const SignalDeferral::WaitMask wait_mask(request.mask);
  const absl::Cleanup after = [this] { AfterWait(); };
  const Nanos now = RoughNow();
  // The second test catches a counter that jumped back.
  const bool due = now >= kernel_due_ || kernel_due_ - now > kKernelInterval;
  int count = Gather(request, due);
  if (count == 0 && timeout == 0 && !due) count = Gather(request, true);
  if (count != 0 || timeout == 0) return count;

  const Nanos deadline = DeadlineAfter(timeout);
  Spinner spinner(timeout);
  while (spinner.Continue()) {
    count = Gather(request, spinner.now() >= kernel_due_ - kIdleHeadStart);
    if (count != 0) return count;
  }
  for (;;) {
    if (SignalDeferral::Signalled()) return -EINTR;
    count = Sleep(request, deadline);
    if (count != 0 || TimeLeft(deadline) <= 0) return count;
    if (ClosedSince(request)) return -EBADF;
  }
}

int EpollSet::Gather(const Request& request, bool ask_kernel) {
  const std::span<epoll_event> events = request.events;
  const uint32_t adoptions = adoptions_;
  bool ready = PollHotLinks();
  int count = 0;
  if (ask_kernel) {
    // When both have more than fits, they share the room, or take turns.
    size_t room = events.size();
    if (ready) {
      rings_first_ = !rings_first_;
      room = (room + (rings_first_ ? 0 : 1)) / 2;
    }
    if (room > 0) {
      count = AskKernel(room, [&] {
        return sys::Call(SYS_epoll_wait, KernelSet(request), events.data(),
                         room, 0);
      });
      if (count < 0) return count;
      const bool full = static_cast<size_t>(count) == room;
      ready |= count > 0;
      if (count > 0) count = Digest(events.first(count));
      // Active kernel descriptors are checked on every call.
      kernel_due_ = count > 0 || full ? 0 : RoughNow() + kKernelInterval;
    }
  }
  return ready ? TopUp(request, count, adoptions) : count;
}

int EpollSet::TopUp(const Request& request, int count,
                    uint32_t adoptions_before) {
  const Lock lock(mutex_);
  // The kernel may have reported a socket that has become ours since. A second
  // event for it would send the caller into a read that blocks.
  if (count > 0 && adoptions_ != adoptions_before) return count;
  if (ClosedSince(request)) return count;
  return count + Collect(request.events.subspan(count));
}

int EpollSet::Sleep(const Request& request, Nanos deadline) {
  const std::span<epoll_event> events = request.events;
  CoolLinks();
  uint32_t adoptions = 0;
  {
    const Lock lock(mutex_);
    if (ClosedSince(request)) return -EBADF;
    if (const int count = Collect(events)) return count;
    if (nested_) {
      Synchronise();
    } else if (!hot_.empty()) {
      return 0;
    }
    adoptions = adoptions_;
    ++sleepers_;
  }
  absl::Cleanup leave = [this] { --sleepers_; };
  int count = AskKernel(events.size(), [&] {
    return sys::CallCancellable(
        SYS_epoll_pwait2, KernelSet(request), events.data(), events.size(),
        SignalDeferral::SleepTimeout(TimeLeft(deadline)), request.mask,
        sizeof(uint64_t));
  });
  std::move(leave).Invoke();
  if (count < 0) return count;
  if (count == 0 && SignalDeferral::Signalled()) return -EINTR;
  count = Digest(events.first(count));
  kernel_due_ = count > 0 ? 0 : RoughNow() + kKernelInterval;
  return TopUp(request, count, adoptions);
}

int EpollSet::Digest(std::span<epoll_event> events) {
  for (const epoll_event& event : events) {
    if (!epoll_tag::IsOurs(event)) continue;
    const SignalDeferral deferral;
    std::optional<EventSource> link;
    {
      const Lock lock(mutex_);
      const auto use = links_.find(epoll_tag::Fd(event));
      if (use == links_.end()) {
        if (!nested_) Silence();
        continue;
      }
      link = use->second.link;
      if (!std::exchange(use->second.hot, true)) {
        hot_.push_back(&use->second);
        link->RemoveSleeper();
      }
    }
    link->TakeEvents();
  }
  return DropTagged(events);
}

bool EpollSet::PollHotLinks() {
  Links busy;
  {
    const Lock lock(mutex_);
    for (const LinkUse* use : hot_) {
      if (use->link.MayHaveWork()) busy.push_back(use->link);
    }
    if (busy.empty()) return ready_head_ != nullptr;
  }
  for (const auto& link : busy) link.PollLocking();
  return true;
}

void EpollSet::CoolLinks() {
  Links cooled;
  {
    const Lock lock(mutex_);
    if (nested_) return;
    for (LinkUse* use : hot_) {
      use->hot = false;
      use->link.AddSleeper();
      cooled.push_back(use->link);
    }
    hot_.clear();
  }
  for (const auto& link : cooled) link.Arm();
}

// Others that wait on this set must not depend on us once we have left.
void EpollSet::AfterWait() {
  if (sleepers_.load(std::memory_order_relaxed) == 0 && !nested_) return;
  const SignalDeferral deferral;
  CoolLinks();
  const Lock lock(mutex_);
  if (nested_) return Synchronise();
  if (ready_head_ != nullptr) Signal();
}

}  // namespace smcsock
