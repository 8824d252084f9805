// The sleeps of a call that polls another process. Each is twice the last.

#ifndef SMCSOCK_SMC_TCP_RETRY_PAUSE_H_
#define SMCSOCK_SMC_TCP_RETRY_PAUSE_H_

#include <algorithm>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock {

class RetryPause {
 public:
  explicit RetryPause(Nanos first = 10 * kMicrosecond,
                      Nanos longest = kMillisecond)
      : next_(first), longest_(longest) {}

  void Sleep() {
    sys::SleepFor(next_);
    next_ = std::min(2 * next_, longest_);
  }

 private:
  Nanos next_;
  const Nanos longest_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_TCP_RETRY_PAUSE_H_
