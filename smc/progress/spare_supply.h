// Decides how many spare leases a client keeps with one peer. It has no clock.

#ifndef SMCSOCK_SMC_PROGRESS_SPARE_SUPPLY_H_
#define SMCSOCK_SMC_PROGRESS_SPARE_SUPPLY_H_

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/clock.h"

namespace smcsock {

class SpareSupply {
 public:
  // A server refuses more than this.
  static constexpr size_t kMost = 16;

  // A connection could use one. `ready` are there for it.
  void OnDemand(size_t ready) {
    // Connections that come together need one each.
    const bool ran_out = ready == 0 && std::exchange(used_, false);
    target_ = std::clamp(target_ + (ran_out ? 1 : 0), kLeast, kMost);
  }
  void OnUsed() {
    used_ = true;
    pause_ = 0;
  }
  // Either end lacks the memory, or the server has ended one.
  void OnFailed(Nanos now) {
    pause_ = std::clamp(2 * pause_, kFirstPause, kLongestPause);
    not_before_ = now + pause_;
  }
  void OnIdle() { target_ = 0; }

  size_t Wanted(Nanos now) const { return now < not_before_ ? 0 : target_; }

 private:
  // A used one takes two connections' time to come back.
  static constexpr size_t kLeast = 3;
  static constexpr Nanos kFirstPause = 2 * kMillisecond;
  static constexpr Nanos kLongestPause = kSecond;

  size_t target_ = 0;
  bool used_ = false;
  Nanos pause_ = 0;
  Nanos not_before_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SPARE_SUPPLY_H_
