// Waiting for one lease, as a blocking read or write does.

#ifndef SMCSOCK_SMC_WAIT_AWAIT_H_
#define SMCSOCK_SMC_WAIT_AWAIT_H_

#include <cerrno>
#include <cstdint>

#include "base/clock.h"
#include "base/signal_deferral.h"
#include "smc/lease/lease.h"
#include "smc/wait/sleeper.h"
#include "smc/wait/spinner.h"

namespace smcsock {

enum class Waited : uint8_t { kLookAgain, kTimedOut, kInterrupted };

// The sleeping half of Await.
Waited SleepOnLease(Lease& lease, absl::FunctionRef<bool()> ready,
                    Nanos deadline);

// Waits, inside a SignalDeferral and holding no lock, until `ready` may be true
// or the lease has moved on from `epoch`. A cancellation point.
template <typename Predicate>
Waited Await(Lease& lease, uint32_t epoch, Nanos deadline, Predicate ready) {
  const auto look = [&] {
    if (lease.events().MayHaveWork()) {
      lease.transport().PrefetchInput();
      lease.events().PollLocking();
    }
    return ready() || lease.alerted() || lease.epoch() != epoch;
  };
  Spinner spinner(TimeLeft(deadline));
  while (spinner.Continue()) {
    if (!look()) continue;
    if (lease.steady()) lease.transport().Watch();
    return Waited::kLookAgain;
  }
  return SleepOnLease(lease, look, deadline);
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_AWAIT_H_
