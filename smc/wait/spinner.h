// Paces the busy part of one wait, as SpinPolicy decides.

#ifndef SMCSOCK_SMC_WAIT_SPINNER_H_
#define SMCSOCK_SMC_WAIT_SPINNER_H_

#include <atomic>

#include "base/clock.h"
#include "base/sys.h"
#include "smc/wait/spin_policy.h"

namespace smcsock {

class Spinner {
 public:
  // See SpinPolicy::Terms.
  static inline constinit std::atomic<bool> has_quota{false};
  static inline constinit bool has_scheduler = false;  // Set before any wait.

  // Gives the core away for a moment. Returns whether another task took it.
  static bool CoreIsWanted();

  // `timeout` is what the caller has left. Unless Continue says no before the
  // spinner is destroyed, the spin counts as a success.
  explicit Spinner(Nanos timeout);
  ~Spinner();
  Spinner(const Spinner&) = delete;
  Spinner& operator=(const Spinner&) = delete;

  // Passes a moment. False when it is time to sleep instead.
  bool Continue() {
    if (--pauses_ < 0) return Reconsider();
    sys::Relax();
    return true;
  }
  // A recent reading of RoughNow().
  Nanos now() const { return now_; }

 private:
  bool Reconsider();

  Nanos now_;
  SpinPolicy policy_;
  int pauses_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SPINNER_H_
