// The `timeout_ms` of one call, which may wait several times.

#ifndef SMCSOCK_SMC_API_TIMEOUT_H_
#define SMCSOCK_SMC_API_TIMEOUT_H_

#include <algorithm>

#include "base/clock.h"

namespace smcsock::api {

class Timeout {
 public:
  explicit Timeout(int milliseconds) : milliseconds_(milliseconds) {}

  bool forever() const { return milliseconds_ < 0; }

  // The time runs from the first call, so a call that never waits reads no
  // clock.
  Nanos Left() {
    if (milliseconds_ <= 0) return forever() ? kNever : 0;
    const Nanos now = Now();
    if (deadline_ == 0) deadline_ = now + milliseconds_ * kMillisecond;
    return std::max<Nanos>(deadline_ - now, 0);
  }

 private:
  int milliseconds_;
  Nanos deadline_ = 0;
};

}  // namespace smcsock::api

#endif  // SMCSOCK_SMC_API_TIMEOUT_H_
