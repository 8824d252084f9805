// Paces the polling of something that gives no event when it is ready.

#ifndef SMCSOCK_SMC_PROGRESS_BACKOFF_H_
#define SMCSOCK_SMC_PROGRESS_BACKOFF_H_

#include <algorithm>

#include "base/clock.h"

namespace smcsock {

class Backoff {
 public:
  // When to look again. The pause is half of the time that has been waited.
  Nanos Next(Nanos now) {
    if (since_ == 0) since_ = now;
    return now + std::clamp((now - since_) / 2, kShortestPause, kLongestPause);
  }
  void Reset() { since_ = 0; }

 private:
  static constexpr Nanos kShortestPause = 200 * kMicrosecond;
  static constexpr Nanos kLongestPause = 2 * kSecond;

  Nanos since_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_BACKOFF_H_
