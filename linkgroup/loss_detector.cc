#include "linkgroup/loss_detector.h"

#include <algorithm>
#include <utility>

namespace smcsock::linkgroup {
namespace {

constexpr Nanos kTimeoutUnit = 4096;
// Less could be a host that is busy, and costs no more than TCP's own timeout.
constexpr Nanos kLeastDelay = 300 * kMillisecond;
constexpr Nanos kLongestGap = 5 * kSecond;

}  // namespace

bool LossDetector::Look(Nanos now, const SendCounts& counts, uint8_t timeout) {
  if (waiting_since_ != 0 && counts.completed != counts_.completed) {
    OnWaitOver(now, timeout);
  }
  // While there is traffic, every few requests are signalled anyway.
  const bool wants_signal =
      counts.posted == counts_.posted && counts.signalled < counts.posted;
  if (waiting_since_ == 0 &&
      (wants_signal || counts.completed < counts.signalled)) {
    waiting_since_ = now;
  }
  counts_ = counts;
  last_look_ = now;
  return wants_signal;
}

void LossDetector::OnWaitOver(Nanos now, uint8_t timeout) {
  // Time for which nobody looked does not count.
  const Nanos delay = last_look_ - std::exchange(waiting_since_, 0);
  const Nanos one_timeout = kTimeoutUnit << timeout;
  if (delay < std::max(kLeastDelay, one_timeout - 3 * kLookPause)) return;
  // Several timeouts in a row are an outage, which has now ended.
  if (delay > std::max(3 * one_timeout, kSecond)) {
    timeouts_ = 0;
    return;
  }
  if (now - delay - last_timeout_ > kLongestGap) timeouts_ = 0;
  ++timeouts_;
  last_timeout_ = now;
}

}  // namespace smcsock::linkgroup
