// Paces the busy part of one wait, as SpinPolicy decides.

#ifndef SMCSOCK_SMC_WAIT_SPINNER_H_
#define SMCSOCK_SMC_WAIT_SPINNER_H_

#include "base/clock.h"
#include "base/sys.h"
#include "smc/wait/spin_policy.h"

namespace smcsock {

class Spinner {
 public:
  // `timeout` is what the caller has left. Unless Continue says no before the
  // spinner is destroyed, the spin counts as a success.
  explicit Spinner(Nanos timeout);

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
