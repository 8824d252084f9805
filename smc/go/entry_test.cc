// entry.S by itself, with a GoDispatch that adds up the arguments.

#include "smc/go/entry.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <numeric>

namespace smcsock::go {

SMCSOCK_THREAD_LOCAL Thread go_thread = {};

void GoDispatch(Frame* frame) {
  frame->number = std::accumulate(frame->arguments.begin(),
                                  frame->arguments.begin() + 3, frame->number);
  frame->resume += kSyscallSize;
}

namespace {

// Carry, parity, adjust, zero, sign and overflow.
constexpr uint64_t kArithmeticFlags = 0x8d5;

TEST(GoEntryTest, KeepsTheArithmeticFlagsAndGivesTheResult) {
  for (uint64_t before = 0; before <= kArithmeticFlags; ++before) {
    if ((before & ~kArithmeticFlags) != 0) continue;
    uint64_t flags = before;
    int64_t result = 1000;
    // The pushes must stay clear of the red zone.
    asm volatile(
        "lea -128(%%rsp), %%rsp\n"
        "push %[flags]\n"
        "popfq\n"
        "lea 1f(%%rip), %%r11\n"
        "jmp GoEntry\n"
        "1: ud2\n"
        "pushfq\n"
        "pop %[flags]\n"
        "lea 128(%%rsp), %%rsp\n"
        : "+a"(result), [flags] "+b"(flags)
        : "D"(int64_t{200}), "S"(int64_t{30}), "d"(int64_t{4})
        : "rcx", "r11", "cc", "memory");
    EXPECT_EQ(result, 1234);
    EXPECT_EQ(flags & kArithmeticFlags, before);
  }
}

}  // namespace
}  // namespace smcsock::go
