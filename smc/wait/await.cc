#include "smc/wait/await.h"

#include "base/sys.h"
#include "smc/state/publisher.h"

namespace smcsock {
namespace {

// The peer wakes this very thread, and no other that waits on the same link.
int64_t SleepOnHeader(Lease& lease, absl::FunctionRef<bool()> ready,
                      Nanos deadline) {
  const uint32_t prepared = lease.PrepareToSleep();
  lease.ExpectCdc();
  lease.events().PollLocking();
  // A CDC that began coalescing promises no further one.
  if (lease.following() || ready()) return 0;
  const int64_t result =
      lease.Sleep(prepared, SignalDeferral::SleepTimeout(TimeLeft(deadline)));
  if (result == 0) state::Add(state::header().wakeups);
  return result;
}

int64_t SleepOnChannel(Lease& lease, absl::FunctionRef<bool()> ready,
                       Nanos deadline) {
  Lease* const leases[] = {&lease};
  Sleeper sleeper(leases);
  if (ready()) return 0;
  PollFds none;
  const int64_t result = sleeper.Sleep(none, deadline, nullptr);
  if (result < 0 && result != -EINTR) {
    lease.socket().BeginHandBack(Lease::Need::kEndLazily,
                                 Reason::kNoDescriptors);
    sys::SleepFor(kMillisecond);
  }
  return result;
}

}  // namespace

Waited SleepOnLease(Lease& lease, absl::FunctionRef<bool()> ready,
                    Nanos deadline) {
  if (ready()) return Waited::kLookAgain;
  if (SignalDeferral::Signalled()) return Waited::kInterrupted;
  if (TimeLeft(deadline) <= 0) return Waited::kTimedOut;
  const int64_t result = lease.mapped()
                             ? SleepOnHeader(lease, ready, deadline)
                             : SleepOnChannel(lease, ready, deadline);
  // Where handlers are routed, any other EINTR is libc's own, which restarts.
  return result == -EINTR && !SignalDeferral::routes_signals
             ? Waited::kInterrupted
             : Waited::kLookAgain;
}

}  // namespace smcsock
