// Tells a path that keeps losing packets. An adapter does not report losses,
// but one that it cannot repair at once costs an acknowledgement timeout, which
// is far longer than any round trip. TCP does better on such a path.

#ifndef SMCSOCK_LINKGROUP_LOSS_DETECTOR_H_
#define SMCSOCK_LINKGROUP_LOSS_DETECTOR_H_

#include <cstdint>

#include "base/clock.h"

namespace smcsock::linkgroup {

class LossDetector {
 public:
  // A request has succeeded, after it was seen outstanding for `delay`.
  // `timeout` is the queue pair's attribute.
  void OnCompleted(Nanos now, Nanos delay, uint8_t timeout);
  bool lossy() const { return timeouts_ >= kTimeoutsOfLoss; }

 private:
  static constexpr int kTimeoutsOfLoss = 3;

  int timeouts_ = 0;  // In close succession.
  Nanos last_ = 0;
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_LOSS_DETECTOR_H_
