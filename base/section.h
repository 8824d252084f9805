// Keeps signal handlers out of the library's critical sections.
//
// A handler may call write on the very socket that it interrupted, or jump out
// of a blocked read. Blocking signals would cost two system calls per call, so
// the preload routes handlers through Postpone() instead: inside a Section the
// signal is queued again and held until the outermost Section ends.

#ifndef SMCSOCK_BASE_SECTION_H_
#define SMCSOCK_BASE_SECTION_H_

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/clock.h"

namespace smcsock {

struct ThreadState {
  int depth;
  volatile bool postponed;
  // Whether a postponed signal's handler lacks SA_RESTART.
  volatile bool interrupts;
  volatile uint64_t held_signals;  // What we blocked, and must unblock.
  const void* handler_frame;       // Set while a handler runs.
  timespec sleep_timeout;
};

extern constinit thread_local ThreadState thread_state
    __attribute__((tls_model("initial-exec")));

class Section {
 public:
  Section() { Enter(); }
  // Runs postponed handlers, which may unwind by pthread_exit.
  ~Section() noexcept(false) { Leave(); }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;

  // For a Section that spans two functions, as around fork.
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

  // Whether a handler is waiting for the Section to end.
  static bool Signalled() { return thread_state.postponed; }
  // Whether that signal restarts a blocked read or write.
  static bool Restarts() { return !thread_state.interrupts; }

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
    explicit InterruptedBy(const void* frame);
    ~InterruptedBy();
    InterruptedBy(const InterruptedBy&) = delete;
    InterruptedBy& operator=(const InterruptedBy&) = delete;

   private:
    bool postponed_;
    uint64_t held_signals_;
    const void* frame_;
  };

  // Whether the caller runs in one of the application's signal handlers.
  static bool InHandler();

  // Whether handlers are routed through Postpone(). They are not in a program
  // that only links the API.
  static inline std::atomic<bool> routes_signals{false};

 private:
  static void Deliver();
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_SECTION_H_
