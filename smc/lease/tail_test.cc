#include "smc/lease/tail.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace smcsock {
namespace {

constexpr size_t kSize = 16 << 10;
constexpr std::byte kByte{7};

// The writer has ended a ring with one byte in it.
class TailTest : public testing::Test {
 protected:
  TailTest() {
    header_.start.Store(0);
    ring_.data[0] = kByte;
    header_.produced = 1;
    header_.EndWriting(1, /*offer_resend=*/true);
  }
  bool KeepsPages() const {
    tail_.FreePagesIfSpent();
    return ring_.data[0] == kByte;
  }

  const Tail tail_{.memory = Mapping::SharedAnonymous(
                       linkgroup::kRingHeaderSize + 4 * kSize),
                   .first_size = kSize};
  const RingView ring_ = tail_.ring();
  RingHeader& header_ = *ring_.header;
};

TEST_F(TailTest, KeepsThePagesUntilTheWriterHasResentFromThem) {
  header_.consumed = 1 | RingHeader::kFinished;
  EXPECT_TRUE(KeepsPages());
  header_.resent.Store(1);
  EXPECT_FALSE(KeepsPages());
}

TEST_F(TailTest, KeepsThePagesWhileTheyHaveUnreadBytes) {
  header_.resent.Store(1);
  EXPECT_TRUE(KeepsPages());
  header_.consumed = RingHeader::kFinished;
  EXPECT_TRUE(KeepsPages());
}

TEST_F(TailTest, ACopyHasTheBytesOfARingThatHasGrown) {
  RingView grown = ring_;
  grown.size = 2 * kSize;
  grown.base = 3 * kSize;
  header_.shape = grown.shape();
  const uint64_t from = 3 * kSize + 100;
  const uint64_t to = from + 2 * kSize;
  const auto byte_at = [](uint64_t at) { return std::byte(at % 251); };
  for (uint64_t at = from; at < to; ++at) grown.Span(at, 1)[0] = byte_at(at);
  header_.consumed = from;
  header_.produced = to;

  PrivateFd file;
  const Tail copy = Tail::CopyOf(ring_, file).value();
  for (uint64_t at = from; at < to; ++at) {
    ASSERT_EQ(copy.ring().Latest().Span(at, 1)[0], byte_at(at)) << at;
  }
}

TEST_F(TailTest, ACopyForbidsALaterCut) {
  PrivateFd file;
  const Tail copy = Tail::CopyOf(ring_, file).value();
  EXPECT_TRUE(header_.cut.StoreIfUnset(0));
  EXPECT_EQ(copy.ring().header->LoadEnd().value().cut, std::nullopt);
}

TEST_F(TailTest, ACopyKeepsAnEarlierCut) {
  header_.cut.Store(0);
  PrivateFd file;
  const Tail copy = Tail::CopyOf(ring_, file).value();
  EXPECT_EQ(copy.ring().header->LoadEnd().value().cut, 0U);
}

}  // namespace
}  // namespace smcsock
