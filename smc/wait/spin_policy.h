// Decides how one wait spends its busy part. A thread spins only while its
// waits come often and spinning ends them. If others want its core, it yields.
//
// It reads no clock and makes no system call. Spinner does both for it.

#ifndef SMCSOCK_SMC_WAIT_SPIN_POLICY_H_
#define SMCSOCK_SMC_WAIT_SPIN_POLICY_H_

#include <cstdint>

#include "base/clock.h"

namespace smcsock {

class SpinPolicy {
 public:
  // What one thread has learnt from its earlier waits. It starts as zeros.
  struct History {
    Nanos last_start;
    Nanos no_yield_until;
    Nanos reserve;
    uint32_t waits;
    uint32_t streak;
    uint32_t skip;     // Waits to sleep through before spinning again.
    uint32_t penalty;  // What the next failure sets `skip` to.
    bool crowded;
  };
  enum class Step : uint8_t { kPause, kYield, kSleep };

  // `timeout` is what the caller has left.
  SpinPolicy(History& history, Nanos now, Nanos timeout);
  // Unless Next has said to sleep, the spin counts as a success.
  ~SpinPolicy();
  SpinPolicy(const SpinPolicy&) = delete;
  SpinPolicy& operator=(const SpinPolicy&) = delete;

  // False once it has said to sleep, or if it will not spin at all.
  bool spinning() const { return limit_ != 0; }
  Step Next(Nanos now);
  // Call after each kYield.
  void NoteYield(Nanos before, Nanos after);

 private:
  bool Extend(Nanos now);

  History& history_;
  const Nanos start_;
  Nanos timeout_ = 0;
  Nanos limit_ = 0;
  bool yielded_ = false;
  bool yield_was_empty_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SPIN_POLICY_H_
