#include "linkgroup/loss_detector.h"

#include <algorithm>

namespace smcsock::linkgroup {
namespace {

constexpr Nanos kTimeoutUnit = 4096;
// Less could be a host that is busy, and costs no more than TCP's own timeout.
constexpr Nanos kLeastDelay = 300 * kMillisecond;
constexpr Nanos kLongestGap = 5 * kSecond;

}  // namespace

void LossDetector::OnCompleted(Nanos now, Nanos delay, uint8_t timeout) {
  if (delay < kLeastDelay) return;
  // Several timeouts in a row are an outage, which has now ended.
  if (delay > std::max(3 * (kTimeoutUnit << timeout), kSecond)) {
    timeouts_ = 0;
    return;
  }
  if (now - delay - last_ > kLongestGap) timeouts_ = 0;
  ++timeouts_;
  last_ = now;
}

}  // namespace smcsock::linkgroup
