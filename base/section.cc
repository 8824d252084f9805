#include "base/section.h"

#include <ucontext.h>

#include <algorithm>

#include "base/sys.h"

namespace smcsock {

constinit thread_local ThreadState thread_state
    __attribute__((tls_model("initial-exec"))) = {};

timespec* Section::SleepTimeout(Nanos duration) {
  constexpr Nanos kLongest = Nanos{365} * 24 * 3600 * kSecond;
  thread_state.sleep_timeout =
      ToTimespec(std::clamp<Nanos>(duration, 0, kLongest));
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (Signalled()) thread_state.sleep_timeout = {};
  return &thread_state.sleep_timeout;
}

void Section::Postpone(int number, siginfo_t* info, void* context,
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
  if (!restarts) thread_state.interrupts = true;
  thread_state.sleep_timeout = {};
}

void Section::Deliver() {
  const uint64_t held =
      __atomic_exchange_n(&thread_state.held_signals, 0, __ATOMIC_RELAXED);
  thread_state.postponed = false;
  thread_state.interrupts = false;
  sys::Call(SYS_rt_sigprocmask, SIG_UNBLOCK, &held, nullptr, sizeof held);
}

Section::InterruptedBy::InterruptedBy(const void* frame)
    : postponed_(thread_state.postponed),
      held_signals_(thread_state.held_signals),
      frame_(thread_state.handler_frame) {
  thread_state.postponed = false;
  thread_state.held_signals = 0;
  thread_state.handler_frame = frame;
}

Section::InterruptedBy::~InterruptedBy() {
  thread_state.postponed = postponed_;
  thread_state.held_signals = held_signals_;
  thread_state.handler_frame = frame_;
}

bool Section::InHandler() {
  if (thread_state.handler_frame == nullptr) return false;
  // A handler that left by longjmp never cleared its mark. The stack grows
  // down, so a frame above the mark is outside the handler.
  if (__builtin_frame_address(0) < thread_state.handler_frame) return true;
  thread_state.handler_frame = nullptr;
  return false;
}

}  // namespace smcsock
