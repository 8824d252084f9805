// Keeps signal handlers out of the library's critical sections.
//
// A handler may call write on the very socket that it interrupted, or jump out
// of a blocked read. Blocking signals would cost two system calls per call, so
// the preload routes handlers through Postpone() instead: inside a
// SignalDeferral the signal is queued again and held until the outermost
// SignalDeferral ends.

#ifndef SMCSOCK_BASE_SIGNAL_DEFERRAL_H_
#define SMCSOCK_BASE_SIGNAL_DEFERRAL_H_

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/clock.h"
#include "base/glibc.h"

namespace smcsock {

// What a call must give back if a handler leaves it by longjmp. See OnJump.
struct JumpAction {
  void (*run)(void*);
  void* argument;
  const JumpAction* outer;  // It is run next.
};

struct ThreadState {
  int depth;
  volatile bool postponed;
  // Whether a postponed signal ends a wait, which its mask may prevent.
  volatile bool signalled;
  // Whether a postponed signal's handler lacks SA_RESTART.
  volatile bool interrupts;
  volatile uint64_t held_signals;  // What we blocked, and must unblock.
  const void* handler_frame;       // Set while a handler runs.
  int handler_signal;  // That handler's, if it is blocked meanwhile.
  uint64_t wait_mask;
  const JumpAction* jump_action;
  timespec sleep_timeout;
};

extern SMCSOCK_THREAD_LOCAL ThreadState thread_state;

class SignalDeferral {
 public:
  SignalDeferral() { Enter(); }
  // Runs postponed handlers, which may unwind by pthread_exit.
  ~SignalDeferral() noexcept(false) { Leave(); }
  SignalDeferral(const SignalDeferral&) = delete;
  SignalDeferral& operator=(const SignalDeferral&) = delete;

  // For a SignalDeferral that spans two functions, as around fork.
  static void Enter() {
    ++thread_state.depth;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  static void Leave() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const int depth = --thread_state.depth;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (thread_state.postponed && depth == 0) [[unlikely]] {
      Deliver();
    }
  }

  // Whether this thread is running library code. Libraries that we call (such
  // as libibverbs) reach the wrappers this way, and are passed through.
  static bool Inside() { return thread_state.depth > 0; }

  // Whether a handler is waiting for the SignalDeferral to end.
  static bool Signalled() { return thread_state.signalled; }
  // Whether that signal restarts a blocked read or write.
  static bool Restarts() { return !thread_state.interrupts; }

  // Inside a SignalDeferral, for the temporary mask of ppoll and its kin: a
  // signal that it blocks is held without ending the wait.
  class WaitMask {
   public:
    explicit WaitMask(const sigset_t* mask) {
      if (mask != nullptr) Set(glibc::KernelMask(*mask));
    }
    ~WaitMask() { Set(0); }
    WaitMask(const WaitMask&) = delete;
    WaitMask& operator=(const WaitMask&) = delete;

   private:
    static void Set(uint64_t bits) {
      thread_state.wait_mask = bits;
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
  };

  // The timeout to pass to a sleep. Postpone() zeroes it, which closes the gap
  // between checking Signalled() and entering the kernel.
  static timespec* SleepTimeout(Nanos duration);

  // For a signal handler that found itself Inside().
  static void Postpone(int number, siginfo_t* info, void* context,
                       bool restarts);

  // Lives while one of the application's handlers runs. The interrupted code
  // may have been about to deliver postponed signals, which stay its own
  // affair.
  class InterruptedBy {
   public:
    // `number` is the signal, or 0 if it is not blocked while it is handled.
    InterruptedBy(const void* frame, int number);
    ~InterruptedBy();
    InterruptedBy(const InterruptedBy&) = delete;
    InterruptedBy& operator=(const InterruptedBy&) = delete;

   private:
    static void Abandon(void* self);

    bool postponed_;
    bool signalled_;
    uint64_t held_signals_;
    const void* frame_;
    int signal_;
    const JumpAction* jump_action_;
    glibc::JumpCleanup cleanup_;
  };

  // Whether the caller runs in one of the application's signal handlers.
  static bool InHandler();

  // Whether handlers are routed through Postpone(). They are not in a program
  // that only links the API.
  static inline std::atomic<bool> routes_signals{false};

 private:
  static void Deliver();
};

// Around a blocking call outside a SignalDeferral. longjmp runs no destructors,
// so `undo` runs if a handler jumps out. It also runs, before the destructors,
// if the handler ends the thread.
template <typename Undo>
class OnJump {
 public:
  explicit OnJump(Undo undo) : undo_(undo) { Set(&action_); }
  ~OnJump() { Set(action_.outer); }
  OnJump(const OnJump&) = delete;
  OnJump& operator=(const OnJump&) = delete;

 private:
  static void Set(const JumpAction* action) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    thread_state.jump_action = action;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  Undo undo_;
  const JumpAction action_{[](void* undo) { (*static_cast<Undo*>(undo))(); },
                           &undo_, thread_state.jump_action};
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_SIGNAL_DEFERRAL_H_
