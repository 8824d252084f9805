#include "base/bytes.h"

#include "gtest/gtest.h"

namespace smcsock {
namespace {

TEST(Bytes, AFieldIsBigEndianAndTouchesOnlyItsOwnBytes) {
  std::array<std::byte, 5> wire{};
  wire.fill(std::byte{0xee});
  PutField<3>(wire, 1, 0xff010203U);
  EXPECT_EQ(GetArray<5>(wire, 0),
            (std::array<uint8_t, 5>{0xee, 1, 2, 3, 0xee}));
  EXPECT_EQ(GetField<3>(wire, 1), 0x010203U);
  EXPECT_EQ(GetField<1>(wire, 4), 0xeeU);
}

TEST(Bytes, AFullWordNeedNotBeAligned) {
  std::array<std::byte, 9> wire{};
  PutArray<8>(wire, 1, {0x81, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_EQ(GetField<8>(wire, 1), 0x8102030405060708U);
}

}  // namespace
}  // namespace smcsock
