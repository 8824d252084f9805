// Decides how one wait spends its busy part.
//
// Each thread keeps an account. A spin that ends its wait earns the sleep that
// it has saved, and every spin pays for its own time. So spinning as a whole
// costs no more CPU than sleeping would have, apart from a small allowance for
// finding out that it has begun to pay. A thread leaves its core to any task
// that wants it, and then sleeps, unless that was a scheduler's brief turn.
//
// It reads no clock and makes no system call. Spinner does both for it.

#ifndef SMCSOCK_SMC_WAIT_SPIN_POLICY_H_
#define SMCSOCK_SMC_WAIT_SPIN_POLICY_H_

#include <cstdint>

#include "base/clock.h"

namespace smcsock {

class SpinPolicy {
 public:
  // A yield that takes longer has run another task.
  static constexpr Nanos kEmptyYield = 2500;

  // What one thread has learnt from its earlier waits. It starts as zeros.
  struct History {
    Nanos debt;
    Nanos last_end;    // Of a spin.
    Nanos last_yield;  // The last time that the core was found to be free.
    Nanos crowded_until;
    uint32_t crowding;  // Rises with each yield that runs another task.
    uint32_t failures;  // Long spins in a row.
    uint32_t skip;      // Waits to sleep through before the next short spin.
    uint32_t penalty;   // What the next failure sets `skip` to.
  };
  struct Terms {
    Nanos timeout = kNever;  // What the caller has left.
    Nanos sleep_cost = 0;    // The CPU that a sleep takes, at both ends.
    Nanos fixed = -1;        // SMCSOCK_SPIN's time, unless it is negative.
    // Whether our last message had to wake the peer. Its answer is then slow.
    bool woke_peer = false;
    // Whether a quota makes CPU scarcer than the idle cores suggest.
    bool has_quota = false;
    // Whether a scheduler in the process, as Go's does, wakes other threads for
    // a moment whenever this one has work. A sleep then costs theirs as well,
    // and they take the core too often for that to mean a crowd.
    bool has_scheduler = false;
  };
  enum class Step : uint8_t { kPause, kYield, kSleep };

  SpinPolicy(History& history, Nanos now, const Terms& terms);
  // Unless Next has said to sleep, the spin counts as a success.
  ~SpinPolicy();
  SpinPolicy(const SpinPolicy&) = delete;
  SpinPolicy& operator=(const SpinPolicy&) = delete;

  // False once it has said to sleep, or if it will not spin at all.
  bool spinning() const { return limit_ != 0; }
  Step Next(Nanos now);
  // Call after each kYield.
  void NoteYield(Nanos before, Nanos after);
  Nanos spent() const { return spent_; }

 private:
  Nanos ChooseLimit(const Terms& terms);
  Nanos YieldInterval() const;
  void Pay(Nanos amount);

  History& history_;
  const Nanos sleep_cost_;
  const bool fixed_;
  const bool has_scheduler_;
  Nanos start_;
  Nanos limit_ = 0;
  Nanos spent_ = 0;
  Nanos saving_ = 0;  // If the spin ends the wait.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SPIN_POLICY_H_
