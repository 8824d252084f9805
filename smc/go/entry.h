// The way from a patched system call into the library, and back. entry.S has
// the code, and knows these layouts.

#ifndef SMCSOCK_SMC_GO_ENTRY_H_
#define SMCSOCK_SMC_GO_ENTRY_H_

#define SMCSOCK_GO_STACK_SIZE (512 << 10)
#define SMCSOCK_GO_FRAME_SIZE 384
#define SMCSOCK_GO_STATE 0
#define SMCSOCK_GO_TOP 8
#define SMCSOCK_GO_SCRATCH 16

#ifndef __ASSEMBLER__

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/glibc.h"

namespace smcsock::go {

inline constexpr size_t kSyscallSize = 2;

// Go's registers at a system call. They lie at the top of our stack.
struct Frame {
  std::array<std::array<uint8_t, 16>, 16> vectors;
  int64_t number;  // And then the result.
  std::array<int64_t, 6> arguments;
  std::array<int64_t, 6> others;
  // A SYSCALL instruction, which runs next unless this is moved past it.
  uint64_t resume;
  uint64_t flags;  // As seto and lahf leave them in %ax.
  uint64_t stack;
};
static_assert(sizeof(Frame) == SMCSOCK_GO_FRAME_SIZE);

struct Thread {
  enum class State : uint8_t {
    kOutside,
    // In the other states a call comes from one of Go's signal handlers, which
    // touch no socket. It goes straight to the kernel.
    kPassing,
    kServing,  // The Frame is complete.
  };

  Frame& frame() const { return reinterpret_cast<Frame*>(top)[-1]; }

  volatile State state;
  bool was_cloned;  // Then our stack is the one that glibc gave the thread.
  bool stack_is_ready;
  std::byte* top;  // Of our stack. The first call maps one.
  std::array<uint64_t, 8> scratch;
};
static_assert(offsetof(Thread, state) == SMCSOCK_GO_STATE &&
              offsetof(Thread, top) == SMCSOCK_GO_TOP &&
              offsetof(Thread, scratch) == SMCSOCK_GO_SCRATCH);

// In a sandbox Go makes its threads itself, and they have none of our
// variables. At %fs:0 glibc keeps the thread's address, whereas Go leaves zero.
inline bool IsGlibcThread() {
  uint64_t self = 0;
  asm volatile("mov %%fs:0, %0" : "=r"(self) : : "memory");
  return self != 0;
}

extern "C" {

extern SMCSOCK_THREAD_LOCAL Thread go_thread;

// Jumped to in place of the SYSCALL that %r11 points to. Like that instruction
// it changes only %rax, %rcx and %r11, and uses no byte of Go's stack.
void GoEntry();
// What GoEntry calls.
void GoDispatch(Frame* frame);

// Continues in Go with these registers. Returns when the thread calls GoLeave.
void GoResume(const Frame* frame);
[[noreturn]] void GoLeave();
}

}  // namespace smcsock::go

#endif  // __ASSEMBLER__
#endif  // SMCSOCK_SMC_GO_ENTRY_H_
