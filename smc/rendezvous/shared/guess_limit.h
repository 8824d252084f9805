// Bounds how often strangers may guess at this process's SYNs.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_GUESS_LIMIT_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_GUESS_LIMIT_H_

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "base/mutex.h"

namespace smcsock::shared {

inline constexpr int kMostFailuresPerConnection = 4;

// A proof counts as failed from when it could tell the peer anything, until it
// has worked. One thread changes this, and any may ask.
class GuessLimit {
 public:
  static constexpr int kMostFailures = 10;
  static constexpr Nanos kPeriod = 60 * kSecond;

  bool Allows(Nanos now) const {
    return std::ranges::any_of(free_at_, [now](Nanos at) { return at <= now; });
  }
  // Returns what Refund takes, or -1 if there may be no proof now.
  [[nodiscard]] int Take(Nanos now) {
    for (int i = 0; i < kMostFailures; ++i) {
      if (free_at_[i] > now) continue;
      free_at_[i] = now + kPeriod;
      return i;
    }
    return -1;
  }
  void Refund(int ticket) { free_at_[ticket] = 0; }

 private:
  std::array<Relaxed<Nanos>, kMostFailures> free_at_;
};

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_GUESS_LIMIT_H_
