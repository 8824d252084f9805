#include "smc/wait/spin_policy.h"

#include <algorithm>

namespace smcsock {
namespace {

// The account's ceiling, at which it also starts.
constexpr Nanos kMostCredit = kMillisecond;
// Long enough for a sleeping peer to wake, or neither end would ever start
// spinning. A virtual machine can be slower, so failures double it.
constexpr Nanos kLongSpin = 100 * kMicrosecond;
constexpr uint32_t kMostDoublings = 3;
// Each wait adds this part of a sleep's cost to the account.
constexpr Nanos kAllowanceShare = 32;
constexpr uint32_t kMostSkipped = 64;

// How often a thread finds out whether it is in somebody's way: while its spins
// are short, and once one has outlasted a sleep's cost.
constexpr Nanos kYieldInterval = 250 * kMicrosecond;
constexpr Nanos kLateYieldInterval = 25 * kMicrosecond;
// With a scheduler's threads, a wait costs about this many sleeps.
constexpr Nanos kSchedulerSleeps = 3;
// A scheduler's threads get the core at once, and the spin goes on if they are
// brief.
constexpr Nanos kSchedulerYieldInterval = 3 * kMicrosecond;
constexpr Nanos kBriefTask = 100 * kMicrosecond;
// A yield that takes longer gave a time slice away, which a sleeper would not.
constexpr Nanos kCostlyYield = kMillisecond;
constexpr Nanos kFirstCrowdedPause = 50 * kMicrosecond;
constexpr uint32_t kMostCrowding = 10;
constexpr Nanos kLongestCrowdedPause = kSecond;

}  // namespace

SpinPolicy::SpinPolicy(History& history, Nanos now, const Terms& terms)
    : history_(history),
      sleep_cost_(terms.sleep_cost *
                  (terms.has_scheduler ? kSchedulerSleeps : 1)),
      fixed_(terms.fixed >= 0),
      has_scheduler_(terms.has_scheduler),
      start_(now) {
  limit_ = std::clamp<Nanos>(terms.timeout, 0,
                             fixed_ ? terms.fixed : ChooseLimit(terms));
  // The peer waits for as long as we work. If that is briefly, our spin saves
  // its sleep too.
  const Nanos work = std::clamp<Nanos>(now - history_.last_end, 0, sleep_cost_);
  saving_ = terms.has_quota ? sleep_cost_ / 2 : 2 * sleep_cost_ - work;
}

Nanos SpinPolicy::ChooseLimit(const Terms& terms) {
  // The second test catches a counter that has jumped back.
  const Nanos pause = history_.crowded_until - start_;
  if (pause > 0 && pause <= kLongestCrowdedPause) return 0;
  Pay(-terms.sleep_cost / kAllowanceShare);
  const Nanos long_spin = kLongSpin << history_.failures;
  if (kMostCredit - history_.debt >= long_spin) return long_spin;
  if (history_.skip > 0) {
    --history_.skip;
    return 0;
  }
  // A peer that needed no waking may be spinning, and would answer at once.
  return terms.woke_peer ? 0 : terms.sleep_cost / 2;
}

SpinPolicy::~SpinPolicy() {
  if (limit_ == 0 || fixed_) return;
  // Half of a gain is kept, so that later failures cannot use all of it up.
  const Nanos gain = saving_ - spent_;
  Pay(gain > 0 ? -gain / 2 : -gain);
  history_.last_end = start_ + spent_;
  if (gain <= 0) return;
  history_.failures = 0;
  history_.penalty /= 2;
}

void SpinPolicy::Pay(Nanos amount) {
  history_.debt = std::clamp<Nanos>(history_.debt + amount, 0, kMostCredit);
}

SpinPolicy::Step SpinPolicy::Next(Nanos now) {
  if (limit_ == 0) return Step::kSleep;
  // The counter may jump back when the thread changes cores.
  spent_ = now < start_ ? limit_ : std::min(now - start_, limit_);
  if (spent_ == limit_) {
    if (limit_ >= kLongSpin) {
      history_.failures = std::min(history_.failures + 1, kMostDoublings);
    } else {
      history_.skip = history_.penalty;
      history_.penalty = std::min(2 * history_.penalty + 1, kMostSkipped);
    }
    Pay(spent_);
    limit_ = 0;
    return Step::kSleep;
  }
  const auto unchecked = static_cast<uint64_t>(now - history_.last_yield);
  return !fixed_ && unchecked >= static_cast<uint64_t>(YieldInterval())
             ? Step::kYield
             : Step::kPause;
}

Nanos SpinPolicy::YieldInterval() const {
  if (has_scheduler_) return kSchedulerYieldInterval;
  return spent_ < sleep_cost_ ? kYieldInterval : kLateYieldInterval;
}

void SpinPolicy::NoteYield(Nanos before, Nanos after) {
  const Nanos took = after - before;
  if (took <= (has_scheduler_ ? kBriefTask : kEmptyYield)) {
    history_.last_yield = after;
    history_.crowding -= std::min(history_.crowding, 1U);
    return;
  }
  // That time was another task's. Once may be chance, so the next step yields
  // again.
  start_ += took;
  history_.crowding = std::min(history_.crowding + 1, kMostCrowding);
  if (history_.crowding == 1 && took < kCostlyYield) return;
  const Nanos pause = std::max(kFirstCrowdedPause << history_.crowding,
                               took < kCostlyYield ? 0 : 20 * took);
  history_.crowded_until = after + std::min(pause, kLongestCrowdedPause);
  Pay(spent_);
  limit_ = 0;
}

}  // namespace smcsock
