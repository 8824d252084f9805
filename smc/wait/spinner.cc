#include "smc/wait/spinner.h"

#include <algorithm>
#include <utility>

#include "base/section.h"

namespace smcsock {
namespace {

// Waits that start further apart than this are not worth a core.
constexpr Nanos kBusyGap = 250 * kMicrosecond;
constexpr uint32_t kBusyStreak = 3;
// Long enough for a sleeping peer to wake, or neither would ever start
// spinning.
constexpr Nanos kSpinLimit = 100 * kMicrosecond;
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
  uint32_t waits;
  uint32_t streak;
  uint32_t skip;     // Waits to sleep through before spinning again.
  uint32_t penalty;  // What the next failure sets `skip` to.
  bool crowded;
};
constinit thread_local History history
    __attribute__((tls_model("initial-exec"))) = {};

}  // namespace

Spinner::Spinner(Nanos timeout) : start_(RoughNow()), now_(start_) {
  const bool busy = start_ - history.last_start < kBusyGap;
  history.last_start = start_;
  ++history.waits;
  // One long gap, such as a preemption, does not end a busy spell.
  history.streak =
      busy ? std::min(history.streak + 1, 4 * kBusyStreak) : history.streak / 2;
  if (history.streak < kBusyStreak) return;
  if (history.skip > 0) {
    --history.skip;
    return;
  }
  limit_ = std::min(timeout, kSpinLimit);
}

Spinner::~Spinner() {
  if (limit_ == 0) return;
  history.penalty /= 2;
  if (!yielded_) history.crowded = false;
}

bool Spinner::Reconsider() {
  if (limit_ == 0 || Section::Signalled()) return false;
  now_ = RoughNow();
  const Nanos spent = now_ - start_;
  // The counter may jump back when the thread changes cores.
  if (spent < 0 || spent >= limit_) {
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
