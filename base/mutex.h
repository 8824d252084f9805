// A lock whose uncontended path is inline, and which a fork child can reset.

#ifndef SMCSOCK_BASE_MUTEX_H_
#define SMCSOCK_BASE_MUTEX_H_

#include <linux/futex.h>

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock {

// Take it only inside a Section (base/section.h), so that no signal handler
// runs while it is held.
class Mutex {
 public:
  constexpr Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;

  bool try_lock() {
    uint32_t expected = kFree;
    return word_.compare_exchange_strong(expected, kHeld,
                                         std::memory_order_acquire);
  }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      LockContended();
    }
  }
  // Without an atomic exchange, which would wait for every earlier store. A
  // thread that falls asleep between these two steps is not woken, so sleeps
  // are short.
  void unlock() {
    const bool awaited = word_.load(std::memory_order_relaxed) == kAwaited;
    word_.store(kFree, std::memory_order_release);
    if (awaited) [[unlikely]] {
      sys::Call(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
    }
  }

  // In a fork child, where the holder no longer exists.
  void ResetAfterFork() { word_.store(kFree, std::memory_order_relaxed); }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kAwaited = 2;

  [[gnu::noinline]] void LockContended() {
    constexpr int kSpins = 100;
    for (int i = 0; i < kSpins; ++i) {
      sys::Pause();
      if (word_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
    }
    const timespec nap = ToTimespec(kMillisecond);
    while (word_.exchange(kAwaited, std::memory_order_acquire) != kFree) {
      sys::Call(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, kAwaited, &nap);
    }
  }

  std::atomic<uint32_t> word_{kFree};
};

using Lock = std::lock_guard<Mutex>;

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
