// Lets a test stop a piece of code after each of its instructions in turn, and
// do there what another thread might.

#ifndef SMCSOCK_BASE_TEST_PREEMPTION_H_
#define SMCSOCK_BASE_TEST_PREEMPTION_H_

#include <ucontext.h>

#include <csignal>

#include "absl/functional/function_ref.h"

namespace smcsock {

// Runs `victim`, and runs `intruder` once `instructions` have passed. Returns
// false, without running `intruder`, if `victim` ended first. The two share a
// thread, so `victim` must hold no lock that `intruder` takes.
inline bool PreemptAfter(int instructions, absl::FunctionRef<void()> victim,
                         absl::FunctionRef<void()> intruder) {
  static constexpr greg_t kTrapFlag = 0x100;
  static volatile int left;
  static volatile bool ended;
  static const absl::FunctionRef<void()>* volatile action;
  left = instructions;
  ended = false;
  action = &intruder;

  struct sigaction step{};
  step.sa_flags = SA_SIGINFO;
  step.sa_sigaction = [](int /*number*/, siginfo_t* /*info*/, void* context) {
    greg_t& flags =
        static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
    if (!ended) left = left - 1;
    flags = !ended && left >= 0 ? flags | kTrapFlag : flags & ~kTrapFlag;
    if (left < 0) (*action)();
  };
  struct sigaction before{};
  sigaction(SIGTRAP, &step, &before);
  asm volatile("int3" ::: "memory");
  victim();
  ended = true;
  sigaction(SIGTRAP, &before, nullptr);
  return left < 0;
}

}  // namespace smcsock

#endif  // SMCSOCK_BASE_TEST_PREEMPTION_H_
