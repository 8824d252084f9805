// A lock whose uncontended path is inline, and which a fork child can reset.

#ifndef SMCSOCK_BASE_MUTEX_H_
#define SMCSOCK_BASE_MUTEX_H_

#include <linux/futex.h>

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "base/check.h"
#include "base/clock.h"
#include "base/lock_rank.h"
#include "base/sys.h"

namespace smcsock {

// Take it only inside a SignalDeferral (base/signal_deferral.h), so that no
// signal handler runs while it is held.
class ABSL_LOCKABLE Mutex {
 public:
  constexpr explicit Mutex(LockRank rank) : rank_(rank) {}
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  bool try_lock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) {
    if (!TryTake()) return false;
    HeldRanks::Add(rank_);
    return true;
  }
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    HeldRanks::Add(rank_);
    if (!TryTake()) [[unlikely]] {
      LockContended();
    }
  }
  // Without an atomic exchange, which would wait for every earlier store. A
  // thread that falls asleep between these two steps is not woken, so sleeps
  // are short.
  void unlock() ABSL_UNLOCK_FUNCTION() {
    HeldRanks::Remove(rank_);
    const bool awaited = word_.load(std::memory_order_relaxed) == kAwaited;
    word_.store(kFree, std::memory_order_release);
    if (awaited) [[unlikely]] {
      sys::Call(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
    }
  }

  // In a fork child, where the holder no longer exists.
  void ResetAfterFork() {
    HeldRanks::Remove(rank_);
    word_.store(kFree, std::memory_order_relaxed);
  }

  // For code that is called back under the lock, which Clang cannot follow.
  void AssertHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {
    SMCSOCK_DCHECK(HeldRanks::Contains(rank_) && word_ != kFree);
  }

  // A test lengthens the sleeps, so that they cannot hide a missing wake-up.
  static Nanos ExchangeLongestSleepForTest(Nanos duration) {
    return std::exchange(longest_sleep_, duration);
  }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kAwaited = 2;

  bool TryTake() {
    uint32_t expected = kFree;
    return word_.compare_exchange_strong(expected, kHeld,
                                         std::memory_order_acquire);
  }

  [[gnu::noinline]] void LockContended() {
    constexpr int kSpins = 100;
    for (int i = 0; i < kSpins; ++i) {
      sys::Relax();
      if (word_.load(std::memory_order_relaxed) == kFree && TryTake()) return;
    }
    const timespec nap = ToTimespec(longest_sleep_);
    while (word_.exchange(kAwaited, std::memory_order_acquire) != kFree) {
      sys::Call(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, kAwaited, &nap);
    }
  }

  static inline constinit Nanos longest_sleep_ = kMillisecond;

  std::atomic<uint32_t> word_{kFree};
  const LockRank rank_;
};

class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : mutex_(mutex) {
    mutex.lock();
  }
  ~Lock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  Mutex& mutex_;
};

// A value that one thread writes at a time, usually under a lock, and that
// others may glance at. It orders nothing.
template <typename T>
class Relaxed {
 public:
  constexpr Relaxed() = default;
  constexpr Relaxed(T value) : value_(value) {}  // NOLINT: stands in for a T.
  operator T() const { return get(); }           // NOLINT: stands in for a T.
  T get() const { return value_.load(std::memory_order_relaxed); }
  Relaxed& operator=(T value) {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  // Not atomic: concurrent additions may be lost.
  void operator+=(T amount) { *this = static_cast<T>(get() + amount); }

 private:
  std::atomic<T> value_{};
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_MUTEX_H_
