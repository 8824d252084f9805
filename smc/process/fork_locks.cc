#include "smc/process/fork_locks.h"

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/allocator.h"
#include "base/clock.h"
#include "base/glibc.h"
#include "base/private_fd.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/socket/fd_table.h"

namespace smcsock::fork_locks {
namespace {

constexpr Nanos kOpeningPatience = 100 * kMillisecond;
constexpr int kMostCloseSignals = 16;

struct Fork {
  void (*prepare)();
  int64_t thread;  // The child's differs.
  bool holds_opening_mutex;
  // Signals that come faster than `prepare` runs would never let it fork. So
  // those that come before this time are counted, and in the end postponed.
  Nanos close_until;
  int close_signals;
};

SMCSOCK_THREAD_LOCAL Fork current = {};
SMCSOCK_THREAD_LOCAL std::atomic<bool> yields_to_signals{false};

void Unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  allocator_mutex.unlock();
  if (current.holds_opening_mutex) PrivateFd::opening_mutex().unlock();
  FdTable::mutex().unlock();
}

// By now this thread may have malloc's locks, for which an RDMA library may be
// waiting under the opening mutex. To fork without that mutex costs the child a
// stray descriptor at worst.
bool TryLockOpening() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const Nanos deadline = Now() + kOpeningPatience;
  while (!PrivateFd::opening_mutex().try_lock()) {
    if (Now() > deadline) return false;
    sys::SleepFor(kMillisecond);
  }
  return true;
}

void Relock(Fork fork) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  FdTable::mutex().lock();
  const Nanos start = Now();
  fork.prepare();
  const Nanos duration = Now() - start;
  fork.holds_opening_mutex = TryLockOpening();
  allocator_mutex.lock();
  fork.close_until = Now() + duration;
  fork.thread = sys::Call(SYS_gettid);  // The handler may have forked too.
  current = fork;
  yields_to_signals = true;
}

}  // namespace

void Take(void (*prepare)()) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  // With one thread, libc has no lock to wait for.
  const bool may_yield =
      !SignalDeferral::Inside() && !glibc::IsSingleThreaded();
  SignalDeferral::Enter();
  FdTable::mutex().lock();
  prepare();
  PrivateFd::opening_mutex().lock();
  allocator_mutex.lock();
  current = {.prepare = prepare, .holds_opening_mutex = true};
  if (!may_yield) return;
  current.thread = sys::Call(SYS_gettid);
  yields_to_signals = true;
  // This lets in the signals that were postponed on the way here.
  SignalDeferral::Leave();
  SignalDeferral::Enter();
}

void Release() {
  yields_to_signals = false;
  Unlock();
  SignalDeferral::Leave();
}

void ResetInChild() {
  yields_to_signals = false;
  allocator_mutex.ResetAfterFork();
  FdTable::mutex().ResetAfterFork();
}

bool RunWithout(absl::FunctionRef<void()> handle) {
  if (!yields_to_signals || current.thread != sys::Call(SYS_gettid)) {
    return false;
  }
  current.close_signals =
      Now() < current.close_until ? current.close_signals + 1 : 0;
  // Take has a moment outside the SignalDeferral, when nothing can be put off.
  if (current.close_signals > kMostCloseSignals && SignalDeferral::Inside()) {
    return false;
  }
  // Not Enter and Leave, which would unblock signals in the handler's mask.
  const int depth = std::exchange(thread_state.depth, 1);
  yields_to_signals = false;
  const Fork fork = current;
  Unlock();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread_state.depth = 0;
  handle();
  SignalDeferral::Enter();
  Relock(fork);
  thread_state.depth = depth;
  return true;
}

}  // namespace smcsock::fork_locks
