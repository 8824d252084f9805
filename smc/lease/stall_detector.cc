#include "smc/lease/stall_detector.h"

#include <utility>

#include "base/timing.h"

namespace smcsock {

bool StallDetector::Check(Nanos now, const Sample& sample) {
  const Sample last = std::exchange(last_, sample);
  if (!sample.unread) {
    stuck_since_ = 0;
    return false;
  }
  if (stuck_since_ == 0 || sample.progress != last.progress) {
    stuck_since_ = peer_heard_at_ = now;
  }
  // A peer that is busy with the link's other connections will get to this one,
  // and handing back would only add to its work.
  if (sample.arrivals != last.arrivals && sample.has_room &&
      now - stuck_since_ < timing::kBusyPeerStall) {
    peer_heard_at_ = now;
  }
  return now - peer_heard_at_ >= limit_;
}

}  // namespace smcsock
