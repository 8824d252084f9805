// Everything that the libraries assume about the processor. A port starts here.
//
// aarch64 lacks the older system calls, such as poll, epoll_wait, open, stat
// and access. Our own calls use their newer forms, which base/sys.h wraps.

#ifndef SMCSOCK_BASE_ARCH_H_
#define SMCSOCK_BASE_ARCH_H_

#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <cstddef>
#include <cstdint>

#if !defined(__x86_64__)
#error "smcsock supports x86-64 only"
#endif

// Whether an application can make those older system calls.
#define SMCSOCK_HAS_OLD_SYSCALLS 1

// The body of a naked function of up to three arguments. It passes them and its
// return address to `choose`, and jumps to the function that this returns. That
// function then sees the original caller as its own.
#define SMCSOCK_JUMP_TO_CHOICE(choose)       \
  asm("push %rdi; .cfi_adjust_cfa_offset 8;" \
      "push %rsi; .cfi_adjust_cfa_offset 8;" \
      "push %rdx; .cfi_adjust_cfa_offset 8;" \
      "mov 24(%rsp), %rcx;"                  \
      "call " #choose                        \
      ";"                                    \
      "pop %rdx; .cfi_adjust_cfa_offset -8;" \
      "pop %rsi; .cfi_adjust_cfa_offset -8;" \
      "pop %rdi; .cfi_adjust_cfa_offset -8;" \
      "jmp *%rax")

namespace smcsock {

inline constexpr size_t kPageSize = 4096;
inline constexpr size_t kCacheLine = 64;

namespace sys {

// Returns the result, or -errno.
inline int64_t Raw(int64_t number, int64_t a = 0, int64_t b = 0, int64_t c = 0,
                   int64_t d = 0, int64_t e = 0, int64_t f = 0) {
  register int64_t r10 asm("r10") = d;
  register int64_t r8 asm("r8") = e;
  register int64_t r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// Tells the core that this is a spin loop.
inline void Relax() { __builtin_ia32_pause(); }

// __builtin_prefetch would fetch it only for reading, without -mprfchw.
inline void PrefetchForWrite(const void* address) {
  asm volatile("prefetchw (%0)" : : "r"(address));
}

// Orders earlier stores before later loads, also against other processes.
inline void StoreLoadFence() {
  asm volatile("lock addl $0, -4(%%rsp)" ::: "memory", "cc");
}

// The time stamp counter in nanoseconds, if it runs at 2.5 GHz.
inline int64_t CycleCounterNanos() {
  constexpr int kCyclesPerTwoNanoseconds = 5;
  return static_cast<int64_t>(__builtin_ia32_rdtsc() /
                              kCyclesPerTwoNanoseconds) *
         2;
}

// Whether a handler's `context` is the return from a tgkill by which the thread
// sent itself `signal`, as abort does. A system call keeps its arguments.
inline bool RaisedByThisThread(const ucontext_t& context, int signal) {
  const greg_t* registers = context.uc_mcontext.gregs;
  return registers[REG_RDX] == signal && registers[REG_RSI] == Raw(SYS_gettid);
}

// memcpy, for memory that the application names. Returns null if it faults and
// the handler calls AbandonCopy.
[[gnu::naked, gnu::noinline, gnu::no_instrument_function]] inline void* TryCopy(
    void* /*to*/, const void* /*from*/, size_t /*size*/) noexcept {
  asm("push %rax; .cfi_adjust_cfa_offset 8;"
      "call *memcpy@GOTPCREL(%rip);"
      "pop %rcx; .cfi_adjust_cfa_offset -8;"
      "ret");
}

// If `context` is a fault inside TryCopy, makes that return null. glibc's
// memcpy uses no stack, so its return address is on top.
[[gnu::no_sanitize_address]] inline bool AbandonCopy(ucontext_t& context) {
  constexpr uintptr_t kCodeSize = 16;
  greg_t* registers = context.uc_mcontext.gregs;
  const greg_t caller = *reinterpret_cast<const greg_t*>(registers[REG_RSP]);
  if (caller - reinterpret_cast<uintptr_t>(&TryCopy) >= kCodeSize) return false;
  registers[REG_RAX] = 0;
  registers[REG_RIP] = caller;
  registers[REG_RSP] += sizeof caller;
  return true;
}

// What rt_sigaction takes, which differs from libc's structure.
struct SignalAction {
  static SignalAction For(void (*handler)(int), uint64_t flags) {
    constexpr uint64_t kHasRestorer = 0x04000000;
    return {handler, flags | kHasRestorer, ReturnFromSignal, 0};
  }
  static_assert(SYS_rt_sigreturn == 15);
  [[gnu::naked]] static void ReturnFromSignal() {
    asm("mov $15, %eax; syscall");
  }

  void (*handler)(int);
  uint64_t flags;
  void (*restorer)();
  uint64_t mask;
};

}  // namespace sys
}  // namespace smcsock

#endif  // SMCSOCK_BASE_ARCH_H_
