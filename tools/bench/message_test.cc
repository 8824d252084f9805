#include "tools/bench/message.h"

#include <gtest/gtest.h>

#include <vector>

namespace smcsock::bench {
namespace {

constexpr size_t kSize = 300;

std::vector<std::byte> Whole(Message message) {
  std::vector<std::byte> bytes(kSize);
  message.Fill(0, bytes);
  return bytes;
}

TEST(Message, PiecesAgreeWithTheWhole) {
  const Message message = Message::Number(7, Kind::kStop);
  for (size_t cut = 0; cut <= kSize; ++cut) {
    std::vector<std::byte> bytes(kSize);
    message.Fill(0, std::span(bytes).first(cut));
    message.Fill(cut, std::span(bytes).subspan(cut));
    ASSERT_EQ(bytes, Whole(message)) << cut;
    EXPECT_TRUE(message.Matches(cut, std::span(bytes).subspan(cut)));
    EXPECT_EQ(KindOf(bytes), Kind::kStop);
  }
}

TEST(Message, AnyWrongByteIsNoticed) {
  const Message message = Message::Number(7, Kind::kData);
  for (size_t i = 0; i < kSize; ++i) {
    std::vector<std::byte> bytes = Whole(message);
    bytes[i] ^= std::byte{0x10};
    EXPECT_THROW(Verify(message, 0, bytes), std::runtime_error) << i;
  }
}

TEST(Message, AStaleMessageIsNoticed) {
  EXPECT_FALSE(Message::Number(8, Kind::kData)
                   .Matches(0, Whole(Message::Number(7, Kind::kData))));
}

}  // namespace
}  // namespace smcsock::bench
