// Notices a reader that takes nothing from its ring. It may be one that the
// library cannot see, which waits for the bytes to come through TCP.

#ifndef SMCSOCK_SMC_LEASE_STALL_DETECTOR_H_
#define SMCSOCK_SMC_LEASE_STALL_DETECTOR_H_

#include <cstdint>

#include "base/clock.h"

namespace smcsock {

class StallDetector {
 public:
  struct Sample {
    bool unread = false;
    uint64_t progress = 0;  // Changes whenever the reader moves.
    uint64_t arrivals = 0;  // Changes whenever the peer uses the link.
    bool has_room = false;  // In the ring, though the link may have none.
  };

  // `limit` is how long the reader may take to show that it has moved.
  explicit StallDetector(Nanos limit) : limit_(limit) {}

  // Call at each tick. Returns whether the ring has stalled.
  bool Check(Nanos now, const Sample& sample);
  // Whether it needs further ticks.
  bool watching() const { return stuck_since_ != 0; }

 private:
  const Nanos limit_;
  Sample last_;
  Nanos stuck_since_ = 0;
  Nanos peer_heard_at_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_STALL_DETECTOR_H_
