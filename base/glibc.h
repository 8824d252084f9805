// What the libraries assume about glibc beyond its documented interface. The
// rest is in preload/, which stands in for parts of it.

#ifndef SMCSOCK_BASE_GLIBC_H_
#define SMCSOCK_BASE_GLIBC_H_

#include <pthread.h>
#include <sys/single_threaded.h>
#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <cstdint>

// Declares a thread-local variable at a fixed offset from the thread pointer.
// Other models may call malloc on first use, which a signal handler must not.
// glibc keeps a little such room for libraries that are loaded later.
#define SMCSOCK_THREAD_LOCAL \
  __attribute__((tls_model("initial-exec"))) constinit thread_local

// glibc exports these without declaring them.
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer,
                                      void (*routine)(void*), void* argument);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer,
                                     int execute);
extern "C" [[gnu::weak]] size_t __pthread_get_minstack(const pthread_attr_t*);

namespace smcsock::glibc {

// glibc keeps this signal for setuid. The application can neither handle nor
// block it, and glibc's handler ignores one that comes from a timer.
inline constexpr int kSetuidSignal = 33;

// True only if the process has no other thread.
inline bool IsSingleThreaded() { return __libc_single_threaded != 0; }

// How much of a new thread's stack glibc takes for itself, and for the
// thread-local variables of the whole program. 0 if it does not say.
inline size_t StackOverhead(const pthread_attr_t& attributes) {
  return __pthread_get_minstack != nullptr ? __pthread_get_minstack(&attributes)
                                           : 0;
}

// The part of a signal set that the kernel reads. Signal n is bit n - 1.
inline uint64_t KernelMask(const sigset_t& set) { return set.__val[0]; }

// Has a timer send `signal` to one thread.
inline sigevent SignalToThread(int signal, pid_t thread) {
  sigevent event{.sigev_signo = signal, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = thread;
  return event;
}

// Lives on the stack. Between Push and Pop, `routine` runs if longjmp or
// pthread_exit leaves that frame.
class JumpCleanup {
 public:
  void Push(void (*routine)(void*), void* argument) {
    _pthread_cleanup_push(&buffer_, routine, argument);
  }
  void Pop() { _pthread_cleanup_pop(&buffer_, 0); }

 private:
  _pthread_cleanup_buffer buffer_{};
};

}  // namespace smcsock::glibc

#endif  // SMCSOCK_BASE_GLIBC_H_
