#include "smc/wait/await.h"

#include <algorithm>
#include <cerrno>
#include <optional>

#include "base/timing.h"
#include "smc/lease/lease_timer.h"
#include "smc/state/publisher.h"
#include "smc/wait/sleep_cost.h"

namespace smcsock {
namespace {

int64_t SleepOnEvents(Lease& lease, absl::FunctionRef<bool()> ready,
                      Nanos deadline) {
  Lease* const leases[] = {&lease};
  Sleeper sleeper(leases);
  if (ready()) return 0;
  // A fork relative can change a tail's state, and has no way to wake us.
  if (lease.tail_only()) deadline = std::min(deadline, Now() + timing::kTick);
  PollFds none;
  return sleeper.Sleep(none, deadline, nullptr);
}

std::optional<int64_t> SleepOnTransport(Lease& lease,
                                        absl::FunctionRef<bool()> ready,
                                        Nanos deadline) {
  if (lease.tail_only()) return std::nullopt;
  const Nanos longest =
      LeaseTimer::rescues_disabled ? kNever : timing::kLongestRingSleep;
  const SleepCost cost;
  const std::optional<int64_t> result =
      lease.transport().Sleep(ready, std::min(TimeLeft(deadline), longest));
  if (result == 0) state::Add(state::header().wakeups);
  return result;
}

}  // namespace

Waited SleepOnLease(Lease& lease, absl::FunctionRef<bool()> ready,
                    Nanos deadline) {
  lease.ExpectTcpEvents();
  if (ready()) return Waited::kLookAgain;
  if (SignalDeferral::Signalled()) return Waited::kInterrupted;
  if (TimeLeft(deadline) <= 0) return Waited::kTimedOut;
  std::optional<int64_t> result = SleepOnTransport(lease, ready, deadline);
  if (!result) result = SleepOnEvents(lease, ready, deadline);
  // Where handlers are routed, any other EINTR is libc's own, which restarts.
  return result == -EINTR && !SignalDeferral::routes_signals
             ? Waited::kInterrupted
             : Waited::kLookAgain;
}

}  // namespace smcsock
