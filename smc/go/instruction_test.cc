#include "smc/go/instruction.h"

#include <cstdint>
#include <vector>

#include "gtest/gtest.h"

namespace smcsock::go {
namespace {

using Bytes = std::vector<uint8_t>;

TEST(Instruction, EndsWhereItShouldAndNotBefore) {
  const Bytes instructions[] = {
      {0xc3},                                      // ret
      {0x48, 0x8b, 0x44, 0x24, 8},                 // mov 8(%rsp), %rax
      {0x48, 0x8b, 0x05, 1, 2, 3, 4},              // mov N(%rip), %rax
      {0x64, 0x4c, 0x8b, 0x34, 0x25, 1, 2, 3, 4},  // mov %fs:N, %r14
      {0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8},        // movabs $N, %rax
      {0x66, 0xb8, 1, 2},                          // mov $N, %ax
      {0x66, 0xc7, 0x80, 1, 2, 3, 4, 5, 6},        // movw $N, N(%rax)
      {0xf6, 0xc1, 1},                             // test $1, %cl
      {0xf7, 0xc1, 1, 2, 3, 4},                    // test $N, %ecx
      {0x48, 0xf7, 0xd8},                          // neg %rax
      {0x66, 0x0f, 0x38, 0xdc, 0xc1},              // aesenc
      {0x66, 0x0f, 0x3a, 0x0f, 0xc1, 5},           // palignr
      {0xc5, 0xf8, 0x77},                          // vzeroupper
      {0xc5, 0xfd, 0x70, 0xc1, 1},                 // vpshufd
      {0xc4, 0xe3, 0x7b, 0xf0, 0xc1, 2},           // rorx
      {0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x46, 1},     // vmovdqu64
  };
  for (Bytes bytes : instructions) {
    SCOPED_TRACE(testing::PrintToString(bytes));
    const size_t size = bytes.size();
    EXPECT_FALSE(Decode(Code(bytes).first(size - 1)));
    bytes.resize(2 * size, 0x90);
    ASSERT_TRUE(Decode(bytes));
    EXPECT_EQ(Decode(bytes)->size, size);
    EXPECT_EQ(Decode(bytes)->kind, Instruction::Kind::kPlain);
  }
}

TEST(Instruction, ABranchHasADistance) {
  EXPECT_EQ(Decode(Bytes{0xeb, 0xfe})->distance, -2);
  EXPECT_EQ(Decode(Bytes{0x0f, 0x84, 0x0f, 0x05, 0, 0})->distance, 0x50f);
  EXPECT_EQ(Decode(Bytes{0xe8, 0xfb, 0xff, 0xff, 0xff})->distance, -5);
}

TEST(Instruction, PrefixesAloneAreNone) {
  EXPECT_FALSE(Decode(Bytes(32, 0x66)));
}

}  // namespace
}  // namespace smcsock::go
