// Gives leases their turns on the progress thread: when they ask, on a tick
// while they are busy, once more after their last traffic, and when their
// socket or their rings are wanted elsewhere.

#ifndef SMCSOCK_SMC_PROGRESS_LEASE_SCHEDULER_H_
#define SMCSOCK_SMC_PROGRESS_LEASE_SCHEDULER_H_

#include <algorithm>
#include <map>
#include <set>

#include "base/clock.h"
#include "smc/mailbox/mailbox.h"
#include "smc/progress/peer_table.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

class LeaseScheduler {
 public:
  explicit LeaseScheduler(PeerTable& peers) : peers_(peers) {}

  // For mailbox::Schedule.
  void Schedule(LeaseId id, bool at_once, Nanos now);
  void OnTcpEvent(LeaseId id, Nanos now);
  // Serves other processes that want a socket back on TCP.
  void ServeRequests(ownership::RequestBox& requests, Nanos now);
  // Ends some leases that are idle or larger than they need be, so that busy
  // connections can have their memory.
  void ReclaimRings(Nanos now);

  void TickIfDue(Nanos now);
  // Keeps the ticks going for a while, since inline leases count on them.
  void ExpectInlineLeases(Nanos now);
  bool ticking() const { return !ticking_.empty() || ticks_left_ > 0; }
  Nanos next_tick() const {
    return ticking() ? next_tick_ : std::max(next_tick_, first_quiet_);
  }

 private:
  void StartTicks(LeaseId id, Nanos now);
  void WakeQuietLeases(Nanos now);

  PeerTable& peers_;
  std::set<LeaseId> ticking_;
  int ticks_left_ = 0;
  Nanos next_tick_ = 0;
  // The leases that skip ticks, and when each wants its next.
  std::map<LeaseId, Nanos> quiet_;
  Nanos first_quiet_ = kNever;  // No later than the earliest of those.
  Nanos next_eviction_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_LEASE_SCHEDULER_H_
