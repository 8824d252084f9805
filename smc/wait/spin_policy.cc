#include "smc/wait/spin_policy.h"

#include <algorithm>
#include <utility>

namespace smcsock {
namespace {

// Waits that start further apart than this are not worth a core.
constexpr Nanos kBusyGap = 250 * kMicrosecond;
constexpr uint32_t kBusyStreak = 3;
constexpr uint32_t kLongestStreak = 4 * kBusyStreak;
// Long enough for a sleeping peer to wake, or neither would ever start
// spinning.
constexpr Nanos kSpinLimit = 100 * kMicrosecond;
// A thread that sleeps in a virtual machine may take longer than that to wake.
// Then its peer falls asleep too, and so on. So spins that have paid, and a
// trickle of time, fill a reserve for sitting out a hiccup or ending that
// cycle.
constexpr Nanos kMostReserve = kMillisecond;
constexpr Nanos kReservePerSuccess = kMicrosecond;
constexpr Nanos kTrickleGap = 2 * kMillisecond;
constexpr Nanos kTrickleShare = 256;
// After this, find out whether we are in somebody's way.
constexpr Nanos kPauseLimit = 30 * kMicrosecond;
// A yield that takes longer than the first ran another thread. One that takes
// longer than the second gave a time slice away, which a sleeper would not.
constexpr Nanos kEmptyYield = 1200;
constexpr Nanos kCostlyYield = kMillisecond;
constexpr uint32_t kWaitsPerCheck = 64;
constexpr Nanos kCheckLimit = 2 * kMicrosecond;
constexpr uint32_t kMostSkipped = 64;

}  // namespace

SpinPolicy::SpinPolicy(History& history, Nanos now, Nanos timeout)
    : history_(history), start_(now) {
  const Nanos gap = start_ - std::exchange(history_.last_start, start_);
  ++history_.waits;
  // One long gap, such as a preemption, does not end a busy spell.
  history_.streak = gap < kBusyGap
                        ? std::min(history_.streak + 1, kLongestStreak)
                        : history_.streak / 2;
  if (history_.streak < kBusyStreak || history_.skip > 0) [[unlikely]] {
    if (history_.streak >= kBusyStreak) --history_.skip;
    if (gap < 0 || gap > kTrickleGap) return;
    history_.reserve += gap / kTrickleShare;
    if (history_.reserve < kMostReserve) return;
    history_.reserve = kMostReserve - kSpinLimit;
    history_.streak = kLongestStreak;
    history_.skip = 0;
  }
  timeout_ = timeout;
  limit_ = std::min(timeout, kSpinLimit);
}

SpinPolicy::~SpinPolicy() {
  if (limit_ == 0) return;
  history_.penalty /= 2;
  history_.reserve =
      std::min(history_.reserve + kReservePerSuccess, kMostReserve);
  if (!yielded_) history_.crowded = false;
}

SpinPolicy::Step SpinPolicy::Next(Nanos now) {
  if (limit_ == 0) return Step::kSleep;
  const Nanos spent = now - start_;
  // The counter may jump back when the thread changes cores.
  if (spent < 0 || (spent >= limit_ && !Extend(now))) {
    limit_ = 0;
    history_.skip = history_.penalty;
    history_.penalty = std::min(2 * history_.penalty + 1, kMostSkipped);
    return Step::kSleep;
  }
  // The last yield ran no other thread, so the core is ours after all.
  if (std::exchange(yield_was_empty_, false)) history_.crowded = false;
  // Now and then, see whether a quick peer has a core of its own by now.
  const bool checking =
      history_.waits % kWaitsPerCheck == 0 && spent < kCheckLimit;
  if (now >= history_.no_yield_until &&
      ((history_.crowded && !checking) || spent >= kPauseLimit)) {
    return Step::kYield;
  }
  return Step::kPause;
}

// A spin is not extended while others want the core.
bool SpinPolicy::Extend(Nanos now) {
  const Nanos more = std::min(timeout_ - limit_, kSpinLimit);
  if (more <= 0 || history_.reserve < more || now < history_.no_yield_until ||
      (history_.crowded && !yield_was_empty_)) {
    return false;
  }
  history_.reserve -= more;
  limit_ += more;
  return true;
}

void SpinPolicy::NoteYield(Nanos before, Nanos after) {
  yielded_ = true;
  yield_was_empty_ = after - before <= kEmptyYield;
  history_.crowded = true;
  if (after - before > kCostlyYield) {
    history_.no_yield_until = after + std::min(20 * (after - before), kSecond);
  }
}

}  // namespace smcsock
