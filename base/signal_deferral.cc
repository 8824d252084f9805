#include "base/signal_deferral.h"

#include <ucontext.h>

#include <algorithm>
#include <utility>

#include "base/sys.h"

namespace smcsock {

SMCSOCK_THREAD_LOCAL ThreadState thread_state = {};

namespace {

bool IsBlocked(int number) {
  uint64_t mask = 0;
  sys::Call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof mask);
  return (mask >> (number - 1) & 1) != 0;
}

}  // namespace

timespec* SignalDeferral::SleepTimeout(Nanos duration) {
  constexpr Nanos kLongest = Nanos{365} * 24 * 3600 * kSecond;
  thread_state.sleep_timeout =
      ToTimespec(std::clamp<Nanos>(duration, 0, kLongest));
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (Signalled()) thread_state.sleep_timeout = {};
  return &thread_state.sleep_timeout;
}

void SignalDeferral::Postpone(int number, siginfo_t* info, void* context,
                              bool restarts) {
  const uint64_t bit = uint64_t{1} << (number - 1);
  // With SA_NODEFER the queued copy would otherwise arrive at once.
  sys::Call(SYS_rt_sigprocmask, SIG_BLOCK, &bit, nullptr, sizeof bit);
  sigset_t& resumed = static_cast<ucontext_t*>(context)->uc_sigmask;
  // Already in the mask if only ppoll's temporary one let it through.
  if (sigismember(&resumed, number) == 0) {
    sigaddset(&resumed, number);
    __atomic_fetch_or(&thread_state.held_signals, bit, __ATOMIC_RELAXED);
  }
  sys::Call(SYS_rt_tgsigqueueinfo, sys::Call(SYS_getpid), sys::Call(SYS_gettid),
            number, info);
  thread_state.postponed = true;
  if ((thread_state.wait_mask & bit) != 0) return;
  thread_state.signalled = true;
  if (!restarts) thread_state.interrupts = true;
  thread_state.sleep_timeout = {};
}

void SignalDeferral::Deliver() {
  const uint64_t held =
      __atomic_exchange_n(&thread_state.held_signals, 0, __ATOMIC_RELAXED);
  thread_state.postponed = false;
  thread_state.signalled = false;
  thread_state.interrupts = false;
  sys::Call(SYS_rt_sigprocmask, SIG_UNBLOCK, &held, nullptr, sizeof held);
}

SignalDeferral::InterruptedBy::InterruptedBy(const void* frame, int number)
    : postponed_(thread_state.postponed),
      signalled_(thread_state.signalled),
      held_signals_(thread_state.held_signals),
      frame_(thread_state.handler_frame),
      signal_(thread_state.handler_signal),
      jump_action_(thread_state.jump_action) {
  thread_state.signalled = false;
  thread_state.postponed = false;
  thread_state.held_signals = 0;
  thread_state.handler_frame = frame;
  thread_state.handler_signal = number;
  thread_state.jump_action = nullptr;
  // Only then: a handler that switches stacks would leave glibc a stale entry.
  if (jump_action_ != nullptr) cleanup_.Push(Abandon, this);
}

void SignalDeferral::InterruptedBy::Abandon(void* self) {
  auto& handler = *static_cast<InterruptedBy*>(self);
  const JumpAction* action = std::exchange(handler.jump_action_, nullptr);
  thread_state.handler_frame = handler.frame_;
  const SignalDeferral deferral;
  for (; action != nullptr; action = action->outer)
    action->run(action->argument);
}

SignalDeferral::InterruptedBy::~InterruptedBy() {
  if (jump_action_ != nullptr) cleanup_.Pop();
  thread_state.jump_action = jump_action_;
  thread_state.handler_signal = signal_;
  thread_state.signalled = signalled_;
  thread_state.postponed = postponed_;
  thread_state.held_signals = held_signals_;
  thread_state.handler_frame = frame_;
}

bool SignalDeferral::InHandler() {
  if (thread_state.handler_frame == nullptr) return false;
  // A handler that left by longjmp never cleared its mark. The stack grows
  // down, so a frame above the mark is outside the handler. So is one that
  // has had its signal mask restored.
  if (__builtin_frame_address(0) < thread_state.handler_frame &&
      (thread_state.handler_signal == 0 ||
       IsBlocked(thread_state.handler_signal))) {
    return true;
  }
  thread_state.handler_frame = nullptr;
  return false;
}

}  // namespace smcsock
