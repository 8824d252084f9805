#include "smc/progress/progress_thread.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <utility>

#include "base/check.h"
#include "base/glibc.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "base/unlocked_memory.h"
#include "linkgroup/outbox.h"
#include "smc/progress/ring_budget.h"
#include "smc/progress/task_limit.h"
#include "smc/socket/lease_slot.h"
#include "smc/wait/spare_alarms.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace smcsock {
namespace {

constexpr Nanos kLastThreadCheck = 100 * kMillisecond;
constexpr Nanos kFlushTime = 500 * kMillisecond;
constexpr Nanos kFlushPause = 200 * kMicrosecond;
constexpr Nanos kExitPause = 20 * kMicrosecond;
constexpr size_t kStackSize = 1 << 20;

bool IsLastThread() {
  // The folder has two links more than it has tasks. The main thread, which has
  // ended, is still one of those.
  constexpr nlink_t kLinksWithTwoTasks = 4;
  struct stat tasks{};
  return sys::Call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) <
             0 ||
         tasks.st_nlink <= kLinksWithTwoTasks;
}

// The thread blocks every signal, since those are for the application.
bool StartDetached(void* (*main)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes,
                            kStackSize + glibc::StackOverhead(attributes));
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, main, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  return error == 0;
}

// unshare fails until the kernel has let go of the thread. That is a moment
// after the last futex that its exit wakes, so this has to poll.
void AwaitExit(pid_t thread_id) {
  const int64_t process_id = sys::Call(SYS_getpid);
  while (sys::Call(SYS_tgkill, process_id, thread_id, 0) == 0) {
    sys::SleepFor(kExitPause);
  }
}

}  // namespace

void ProgressThread::Install() {
  ResetRingBudgetAfterFork();
  linkgroup::Outbox::ResetAfterFork();
  mailbox::ResetAfterFork();
  instance_ = new ProgressThread;
}

Reason ProgressThread::Submit(UpgradeRequest request) {
  const Lock lock(mutex_);
  // Whoever suspends upgrades calls Stop next, which this must not undo.
  if (upgrades_suspended != 0) return suspension_reason;
  if (const Reason reason = Start(); reason != Reason::kNone) return reason;
  orders_.upgrades.push_back(std::move(request));
  mailbox::Wake();
  return Reason::kNone;
}

bool ProgressThread::Borrow(absl::FunctionRef<void(ControlPlane&)> action) {
  if (!plane_mutex_.try_lock()) return false;
  ControlPlane* plane = running_plane_;
  if (plane != nullptr) {
    action(*plane);
    // The thread's sleep was planned without this.
    if (plane->dirty()) mailbox::WakeSoon();
  }
  plane_mutex_.unlock();
  return plane != nullptr;
}

bool ProgressThread::running() const {
  const State state = state_;
  return state != State::kOff && state != State::kEnding;
}

void ProgressThread::Stop() {
  pid_t thread_id = 0;
  {
    const Lock lock(mutex_);
    while (state_ != State::kOff) {
      if (running()) Enter(State::kStopping);
      mailbox::Wake();
      AwaitSteadyState();
    }
    thread_id = thread_id_;
  }
  if (thread_id == 0) return;
  AwaitExit(thread_id);
  // The kernel may give the number to one of the application's threads.
  const Lock lock(mutex_);
  if (thread_id_ == thread_id) thread_id_ = 0;
}

void ProgressThread::StopUnlessKept() {
  {
    const Lock lock(mutex_);
    AwaitSteadyState();
    if (state_ == State::kKept) {
      Enter(State::kClearing);
      mailbox::Wake();
      return AwaitSteadyState();
    }
  }
  Stop();
}

void ProgressThread::Keep() {
  const Lock lock(mutex_);
  AwaitSteadyState();
  if (Start() == Reason::kNone) Enter(State::kKept);
}

void ProgressThread::Flush() {
  const auto delivered = [] {
    const SignalDeferral deferral;
    return linkgroup::Outbox::AllDelivered();
  };
  // This polls, since no event tells that TCP's last byte is acknowledged.
  for (const Nanos start = Now(); !delivered() && Now() - start < kFlushTime;) {
    sys::SleepFor(kFlushPause);
  }
}

void ProgressThread::WatchForLastThread(void (*leave)()) {
  const Lock lock(mutex_);
  leave_ = leave;
  mailbox::Wake();
}

void ProgressThread::FailLinks() {
  const Lock lock(mutex_);
  if (!running()) return;
  orders_.fail_links = true;
  mailbox::Wake();
}

Reason ProgressThread::Start() {
  if (running()) return Reason::kNone;
  if (state_ == State::kEnding) return Reason::kNegotiating;
  if (!HasRoomForThread()) return Reason::kNoThread;
  auto plane = std::make_unique<ControlPlane>();
  PrivateFd alarm = PrivateFd::Open(
      [] { return sys::Call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!alarm) return Reason::kNoDescriptors;
  if (!plane->valid()) return Reason::kKernel;
  if (!StartDetached(Main, this)) return Reason::kNoThread;
  mailbox::Open(plane->reactor().fd(), alarm.get());
  plane_ = std::move(plane);
  alarm_ = std::move(alarm);
  Enter(State::kRunning);
  return Reason::kNone;
}

void ProgressThread::Enter(State state) {
  state_ = state;
  if (std::exchange(has_waiters_, false)) {
    sys::Call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

void ProgressThread::AwaitSteadyState() {
  for (State state = state_; state >= State::kClearing; state = state_) {
    has_waiters_ = true;
    mutex_.unlock();
    sys::Call(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr);
    mutex_.lock();
  }
}

void* ProgressThread::Main(void* self) {
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer does not see this thread start. In a fork child, its stack
  // may be the one that the parent's had, and still bear that thread's marks.
  __asan_unpoison_memory_region(
      static_cast<char*>(__builtin_frame_address(0)) - kStackSize, kStackSize);
#endif
  sys::Call(SYS_prctl, PR_SET_NAME, "smcsock");
  PrivateFd::MarkOwnThread();
  UnlockStack(kStackSize);
  const SignalDeferral deferral;
  static_cast<ProgressThread*>(self)->Run();
  return nullptr;
}

void ProgressThread::Run() {
  std::unique_ptr<ControlPlane> plane;
  PrivateFd alarm;
  {
    const Lock lock(mutex_);
    thread_id_ = static_cast<pid_t>(sys::Call(SYS_gettid));
    plane = std::move(plane_);
    alarm = std::move(alarm_);
  }
  {
    const Reactor::Watch watch(plane->reactor(), alarm.get(),
                               mailbox::ClearAlarm);
    spare_alarms::StartKeeping();
    const Lock lock(plane_mutex_);
    running_plane_ = plane.get();
    while (Turn(*plane)) {
    }
    running_plane_ = nullptr;
    may_offer_ = false;
    may_answer_ = false;
  }
  Flush();
  plane.reset();
  alarm.Reset();
  spare_alarms::StopKeeping();
  const Lock lock(mutex_);
  SMCSOCK_DCHECK(state_ == State::kEnding && orders_.empty());
  Enter(State::kOff);
}

bool ProgressThread::Turn(ControlPlane& plane) {
  Orders orders;
  void (*leave)() = nullptr;
  bool clear = false;
  {
    const Lock lock(mutex_);
    std::swap(orders, orders_);
    leave = leave_;
    clear = state_ == State::kClearing;
  }
  for (UpgradeRequest& request : orders.upgrades) {
    plane.Add(std::move(request), Now());
  }
  plane.ServeMailbox(Now());
  if (orders.fail_links) plane.FailLinks();
  if (clear) {
    Flush();
    plane.Clear(Now());
    const Lock lock(mutex_);
    if (state_ == State::kClearing) Enter(State::kKept);
  }

  Nanos next = plane.Maintain(Now());
  may_offer_ = plane.MayOffer();
  may_answer_ = plane.MayAnswer();
  const bool last = leave != nullptr && IsLastThread();
  if (last) leave();
  if (leave != nullptr) next = std::min(next, Now() + kLastThreadCheck);
  {
    const Lock lock(mutex_);
    if (!mailbox::PrepareToSleep(plane.ticking()) || !orders_.empty() ||
        state_ == State::kClearing) {
      next = 0;
    } else if (state_ == State::kStopping || last ||
               (state_ == State::kRunning && plane.idle())) {
      Enter(State::kEnding);
      mailbox::Close();
      return false;
    }
  }
  plane.Wait(next, plane_mutex_);
  return true;
}

}  // namespace smcsock
