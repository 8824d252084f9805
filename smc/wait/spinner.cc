#include "smc/wait/spinner.h"

#include <utility>

#include "base/glibc.h"
#include "base/signal_deferral.h"

namespace smcsock {
namespace {

constexpr int kPausesPerClock = 8;

SMCSOCK_THREAD_LOCAL SpinPolicy::History history = {};

}  // namespace

Spinner::Spinner(Nanos timeout)
    : now_(RoughNow()), policy_(history, now_, timeout) {}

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
