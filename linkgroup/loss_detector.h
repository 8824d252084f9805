// Tells a path that keeps losing packets. An adapter does not report losses,
// but one that it cannot repair at once stops the send queue for an
// acknowledgement timeout. TCP does better on such a path. A queue that is only
// long keeps moving.

#ifndef SMCSOCK_LINKGROUP_LOSS_DETECTOR_H_
#define SMCSOCK_LINKGROUP_LOSS_DETECTOR_H_

#include <cstdint>

#include "base/clock.h"
#include "linkgroup/send_counts.h"

namespace smcsock::linkgroup {

class LossDetector {
 public:
  bool LookIsDue(Nanos now) const { return now - last_look_ >= kLookPause; }
  // `timeout` is the queue pair's attribute. Returns whether the caller must
  // post a signalled request, without which a loss would not show.
  [[nodiscard]] bool Look(Nanos now, const SendCounts& counts, uint8_t timeout);
  // kNever unless a completion is due.
  Nanos next_look() const {
    return waiting_since_ != 0 ? last_look_ + kLookPause : kNever;
  }
  bool lossy() const { return timeouts_ >= kTimeoutsOfLoss; }

 private:
  static constexpr Nanos kLookPause = 50 * kMillisecond;
  static constexpr int kTimeoutsOfLoss = 3;

  void OnWaitOver(Nanos now, uint8_t timeout);

  SendCounts counts_;  // At the last look.
  Nanos last_look_ = 0;
  Nanos waiting_since_ = 0;  // For the next completion.
  int timeouts_ = 0;         // In close succession.
  Nanos last_timeout_ = 0;
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_LOSS_DETECTOR_H_
