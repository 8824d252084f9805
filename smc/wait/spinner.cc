#include "smc/wait/spinner.h"

#include <algorithm>
#include <utility>

#include "base/glibc.h"
#include "base/signal_deferral.h"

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
constexpr int kPausesPerClock = 8;
constexpr uint32_t kMostSkipped = 64;

struct History {
  Nanos last_start;
  Nanos no_yield_until;
  Nanos reserve;
  uint32_t waits;
  uint32_t streak;
  uint32_t skip;     // Waits to sleep through before spinning again.
  uint32_t penalty;  // What the next failure sets `skip` to.
  bool crowded;
};
SMCSOCK_THREAD_LOCAL History history = {};

}  // namespace

Spinner::Spinner(Nanos timeout) : start_(RoughNow()), now_(start_) {
  const Nanos gap = start_ - std::exchange(history.last_start, start_);
  ++history.waits;
  // One long gap, such as a preemption, does not end a busy spell.
  history.streak = gap < kBusyGap ? std::min(history.streak + 1, kLongestStreak)
                                  : history.streak / 2;
  if (history.streak < kBusyStreak || history.skip > 0) [[unlikely]] {
    if (history.streak >= kBusyStreak) --history.skip;
    if (gap < 0 || gap > kTrickleGap) return;
    history.reserve += gap / kTrickleShare;
    if (history.reserve < kMostReserve) return;
    history.reserve = kMostReserve - kSpinLimit;
    history.streak = kLongestStreak;
    history.skip = 0;
  }
  timeout_ = timeout;
  limit_ = std::min(timeout, kSpinLimit);
}

Spinner::~Spinner() {
  if (limit_ == 0) return;
  history.penalty /= 2;
  history.reserve =
      std::min(history.reserve + kReservePerSuccess, kMostReserve);
  if (!yielded_) history.crowded = false;
}

bool Spinner::Reconsider() {
  if (limit_ == 0 || SignalDeferral::Signalled()) return false;
  now_ = RoughNow();
  const Nanos spent = now_ - start_;
  // The counter may jump back when the thread changes cores.
  if (spent < 0 || (spent >= limit_ && !Extend())) {
    limit_ = 0;
    history.skip = history.penalty;
    history.penalty = std::min(2 * history.penalty + 1, kMostSkipped);
    return false;
  }
  // It ran nobody, and we are still waiting.
  if (std::exchange(yield_was_empty_, false)) history.crowded = false;
  // Now and then, see whether a quick peer has a core of its own by now.
  const bool checking =
      history.waits % kWaitsPerCheck == 0 && spent < kCheckLimit;
  if (now_ >= history.no_yield_until &&
      ((history.crowded && !checking) || spent >= kPauseLimit)) {
    return Yield();
  }
  pauses_ = kPausesPerClock;
  return true;
}

// Not while others want the core.
bool Spinner::Extend() {
  const Nanos more = std::min(timeout_ - limit_, kSpinLimit);
  if (more <= 0 || history.reserve < more || now_ < history.no_yield_until ||
      (history.crowded && !yield_was_empty_)) {
    return false;
  }
  history.reserve -= more;
  limit_ += more;
  return true;
}

bool Spinner::Yield() {
  const Nanos before = now_;
  sys::Call(SYS_sched_yield);
  now_ = RoughNow();
  yielded_ = true;
  yield_was_empty_ = now_ - before <= kEmptyYield;
  history.crowded = true;
  if (now_ - before > kCostlyYield) {
    history.no_yield_until = now_ + std::min(20 * (now_ - before), kSecond);
  }
  return true;
}

}  // namespace smcsock
