// Monotonic time, in nanoseconds.

#ifndef SMCSOCK_BASE_CLOCK_H_
#define SMCSOCK_BASE_CLOCK_H_

#include <cstdint>
#include <ctime>
#include <limits>

#include "base/arch.h"

namespace smcsock {

using Nanos = int64_t;
inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

inline timespec ToTimespec(Nanos time) {
  return {.tv_sec = time / kSecond, .tv_nsec = time % kSecond};
}

// Whether the kernel would take it as a timeout.
inline bool IsValid(const timespec& time) {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < kSecond;
}

// Saturates at kNever.
inline Nanos FromTimespec(const timespec& time) {
  if (time.tv_sec >= kNever / kSecond / 2) return kNever;
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline Nanos Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// The processor's counter: cheaper than Now(), but only a guide. Use it to pace
// spins, where being off by a factor of two does no harm.
inline Nanos RoughNow() { return sys::CycleCounterNanos(); }

}  // namespace smcsock

#endif  // SMCSOCK_BASE_CLOCK_H_
