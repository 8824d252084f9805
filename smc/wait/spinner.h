// Paces the busy part of one wait. A thread spins only while its waits come
// thick and fast and spinning ends them; if others want its core, it yields.

#ifndef SMCSOCK_SMC_WAIT_SPINNER_H_
#define SMCSOCK_SMC_WAIT_SPINNER_H_

#include <cstdint>

#include "base/clock.h"
#include "base/sys.h"

namespace smcsock {

class Spinner {
 public:
  // `timeout` is what the caller has left.
  explicit Spinner(Nanos timeout);
  // Unless Continue has said no, the spin counts as a success.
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
  bool Extend();
  bool Yield();

  Nanos start_;
  Nanos now_;
  Nanos timeout_ = 0;
  Nanos limit_ = 0;  // 0 once it has given up, or if it never began.
  int pauses_ = 0;
  bool yielded_ = false;
  bool yield_was_empty_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SPINNER_H_
