// What a sleep costs on this machine, which is what a spin can save. It varies
// fivefold between bare metal and virtual machines, so it is measured.

#ifndef SMCSOCK_SMC_WAIT_SLEEP_COST_H_
#define SMCSOCK_SMC_WAIT_SLEEP_COST_H_

#include <atomic>

#include "base/clock.h"

namespace smcsock {

class SleepCost {
 public:
  // In CPU time, of the sleeper and of whoever wakes it.
  static Nanos Get() { return cost_.load(std::memory_order_relaxed); }

  // Make one of these around each sleep. A few of them are measured.
  SleepCost();
  ~SleepCost();
  SleepCost(const SleepCost&) = delete;
  SleepCost& operator=(const SleepCost&) = delete;

 private:
  static inline constinit std::atomic<Nanos> cost_{8 * kMicrosecond};

  Nanos cpu_before_ = 0;
  Nanos before_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SLEEP_COST_H_
