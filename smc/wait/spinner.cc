#include "smc/wait/spinner.h"

#include <utility>

#include "base/glibc.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/woke_peer.h"
#include "smc/state/publisher.h"
#include "smc/wait/sleep_cost.h"

namespace smcsock {
namespace {

constexpr int kPausesPerClock = 8;
// The process's count is shared, so each thread adds to it only now and then.
constexpr Nanos kWorthCounting = 50 * kMicrosecond;

SMCSOCK_THREAD_LOCAL SpinPolicy::History history = {};
SMCSOCK_THREAD_LOCAL Nanos uncounted = 0;

}  // namespace

Spinner::Spinner(Nanos timeout)
    : now_(RoughNow()),
      policy_(history, now_,
              {.timeout = timeout,
               .sleep_cost = SleepCost::Get(),
               .fixed = settings().spin_nanos,
               .woke_peer = std::exchange(woke_peer, false),
               .has_quota = has_quota.load(std::memory_order_relaxed),
               .has_scheduler = has_scheduler}),
      pauses_(policy_.spinning() ? kPausesPerClock : 0) {}

Spinner::~Spinner() {
  uncounted += policy_.spent();
  if (uncounted >= kWorthCounting) {
    state::CountSpin(std::exchange(uncounted, 0));
  }
}

bool Spinner::CoreIsWanted() {
  const Nanos before = RoughNow();
  sys::Call(SYS_sched_yield);
  return RoughNow() - before > SpinPolicy::kEmptyYield;
}

bool Spinner::Reconsider() {
  if (!policy_.spinning() || SignalDeferral::Signalled()) return false;
  now_ = RoughNow();
  const SpinPolicy::Step step = policy_.Next(now_);
  if (step == SpinPolicy::Step::kPause) pauses_ = kPausesPerClock;
  if (step == SpinPolicy::Step::kYield) {
    sys::Call(SYS_sched_yield);
    const Nanos before = std::exchange(now_, RoughNow());
    policy_.NoteYield(before, now_);
  }
  return step != SpinPolicy::Step::kSleep;
}

}  // namespace smcsock
