// All that happens to a lease because time has passed.

#ifndef SMCSOCK_SMC_LEASE_LEASE_TIMER_H_
#define SMCSOCK_SMC_LEASE_LEASE_TIMER_H_

#include <atomic>
#include <cstdint>

#include "base/clock.h"
#include "base/reason.h"
#include "smc/lease/lease.h"
#include "smc/lease/stall_detector.h"

namespace smcsock {

// For the progress thread, under both of the socket's locks.
class LeaseTimer {
 public:
  // Fault injection. A hand-back heals a lost wake-up, so tests do without the
  // timers that end a lease which seems to be stuck or idle.
  static inline std::atomic<bool> rescues_disabled{false};

  LeaseTimer(Lease& lease, Nanos now);

  // Returns when to be called again. The lease asks for an earlier call when it
  // has traffic.
  Nanos Tick(Nanos now);
  // Another process waits until the kernel has every byte.
  void Evict(Reason reason, Nanos now);
  bool IsIdleSince(Nanos time) const {
    return !lease_.ticking_ && last_active_ <= time;
  }
  // Whether the smallest rings would have served, as of the last tick.
  bool IsLightlyUsedSince(Nanos time) const { return last_heavy_use_ <= time; }

 private:
  // Each returns whether it needs the next tick.
  bool WatchSwitch(Nanos now);
  bool WatchReader(Nanos now);
  bool WatchWriter(Nanos now);
  uint64_t ProgressOnTcp();
  Nanos IdleLimit() const;
  Nanos NextTick(Nanos now) const;

  Lease& lease_;
  StallDetector stall_detector_;
  const Nanos began_;
  Nanos last_active_;
  Nanos last_heavy_use_;
  Nanos evicted_at_ = 0;
  Nanos awaited_since_ = 0;
  uint64_t last_traffic_ = 0;
  uint64_t peer_consumed_ = 0;
  uint64_t peer_tcp_read_ = 0;
  int busy_ticks_ = 0;  // In a row.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_LEASE_TIMER_H_
