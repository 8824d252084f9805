#include <algorithm>
#include <array>
#include <cstring>

#include "tests/api/pair.h"

namespace smcsock::test {
namespace {

using ZeroCopy = BothModes;
INSTANTIATE_BOTH_MODES(ZeroCopy);

void Put(std::string_view text, std::span<std::byte> space) {
  ASSERT_GE(space.size(), text.size());
  std::memcpy(space.data(), text.data(), text.size());
}

TEST_P(ZeroCopy, CommitsAndConsumesPartOfWhatItHolds) {
  Put("abcdef", *near.Reserve(100, kPatience));
  EXPECT_EQ(*near.Commit(4), 4);
  EXPECT_EQ(Text(*far.View(kPatience)), "abcd");
  EXPECT_FALSE(far.Consume(1));
  EXPECT_EQ(Text(*far.View(kPatience)), "bcd");
  EXPECT_FALSE(far.Consume(1));
  Say(near, "!");
  EXPECT_EQ(Hear(far, 3), "cd!");
  EXPECT_EQ(near.Info()->ring_bytes_sent, upgraded() ? 5 : 0);
  EXPECT_EQ(far.Info()->ring_bytes_received, upgraded() ? 5 : 0);
  EXPECT_EQ(far.Info()->tcp_bytes_received, upgraded() ? 0 : 5);
}

TEST_P(ZeroCopy, ACancelledReservationSendsNothing) {
  Put("never", *near.Reserve(5, kPatience));
  EXPECT_EQ(*near.Commit(0), 0);
  Put("nor this", *near.Reserve(8, kPatience));
  EXPECT_FALSE(near.Close());
  const auto end = far.View(kPatience);
  EXPECT_TRUE(end && end->empty());
}

TEST_P(ZeroCopy, ViewTimesOut) {
  EXPECT_EQ(far.View(0).error().value(), EAGAIN);
  EXPECT_EQ(far.View(10).error().value(), EAGAIN);
}

// Odd sizes cross the ring's end, and the stream upgrades or grows on the way.
TEST_P(ZeroCopy, CarriesALongStream) {
  const std::string text = Pattern(20'000'000);
  const std::jthread sender([&] {
    for (std::string_view rest = text; !rest.empty();) {
      const auto space =
          near.Reserve(std::min<size_t>(rest.size(), 9973), kPatience);
      ASSERT_TRUE(space) << space.error();
      Put(rest.substr(0, space->size()), *space);
      ASSERT_EQ(*near.Commit(space->size(), kPatience), space->size());
      rest.remove_prefix(space->size());
    }
  });
  std::string heard;
  while (heard.size() < text.size()) {
    const auto bytes = far.View(kPatience);
    ASSERT_FALSE(bytes->empty()) << bytes.error();
    const size_t take = std::min<size_t>(bytes->size(), 7919);
    heard += Text(bytes->first(take));
    ASSERT_FALSE(far.Consume(take));
  }
  EXPECT_TRUE(heard == text);
}

TEST_P(ZeroCopy, AFullConnectionLosesAndRepeatsNothing) {
  const std::string text = Pattern(32'000'000);
  size_t sent = 0;
  size_t unsent = 0;
  while (unsent == 0) {
    const auto space = near.Reserve(50'001, 0);
    if (space.error().value() == EAGAIN) break;
    Put(std::string_view(text).substr(sent, space->size()), *space);
    unsent = space->size() - *near.Commit(space->size(), 0);
    sent += space->size();
  }
  auto heard = std::async([&] { return Hear(far, text.size()); });
  if (unsent > 0) {
    EXPECT_EQ(*near.Commit(unsent, kPatience), unsent);
  }
  EXPECT_FALSE(near.Shutdown(SHUT_WR));
  EXPECT_TRUE(heard.get() == text.substr(0, sent));
}

TEST_P(ZeroCopy, SmallAndLargeMessagesMixWithCopyingCalls) {
  const std::string text = Pattern(300'000);
  constexpr std::array<size_t, 7> kSizes = {1, 64, 64, 256, 257, 3, 900};
  std::string heard;
  for (size_t i = 0, sent = 0; sent < text.size(); ++i) {
    const std::string piece = text.substr(sent, kSizes[i % kSizes.size()]);
    if (i % 11 == 0) {
      Say(near, piece);
      sent += piece.size();
    } else {
      const std::span<std::byte> space = *near.Reserve(piece.size(), kPatience);
      Put(piece.substr(0, space.size()), space);
      ASSERT_EQ(*near.Commit(space.size(), kPatience), space.size());
      sent += space.size();
    }
    if (i % 3 == 0 && sent < text.size()) continue;
    for (size_t j = i; heard.size() < sent; ++j) {
      const std::span<const std::byte> view = *far.View(SMCSOCK_FOREVER);
      const size_t size = std::min(view.size(), kSizes[j % 5]);
      heard += Text(view.first(size));
      ASSERT_FALSE(far.Consume(size));
      if (j % 13 == 0 && heard.size() < sent) heard += Hear(far, 1);
    }
  }
  EXPECT_TRUE(heard == text);
  EXPECT_TRUE(!upgraded() || far.Info()->ring_bytes_received > 0);
}

class HandBack : public testing::Test, public Pair {
 protected:
  void SetUp() override { Upgrade(); }
  void TearDown() override { close(far_fd_); }

  void ReleaseFar() {
    far_fd_ = *far.Release();
    ASSERT_TRUE(
        Eventually([this] { return near.Info()->mode == SMCSOCK_MODE_TCP; }));
  }

  int far_fd_ = -1;
};

TEST_F(HandBack, AViewOutlivesIt) {
  Say(far, "0123456789");
  const std::span<const std::byte> view = *near.View(kPatience);
  ReleaseFar();
  // A ring that was freed too early would be reused here.
  Pair other;
  other.Upgrade();
  Say(other.near, "xxxxxxxxxx");
  Say(other.far, "xxxxxxxxxx");
  EXPECT_EQ(Text(view), "0123456789");
  EXPECT_FALSE(near.Consume(4));
  ASSERT_EQ(write(far_fd_, "ab", 2), 2);
  EXPECT_EQ(Hear(near, 8), "456789ab");
}

TEST_F(HandBack, AReservationOutlivesIt) {
  Say(near, "first ");
  const std::span<std::byte> space = *near.Reserve(6, kPatience);
  ReleaseFar();
  Put("second", space);
  EXPECT_EQ(*near.Commit(6, kPatience), 6);
  EXPECT_EQ(Hear(far_fd_, 12), "first second");
  EXPECT_GE(near.Info()->hand_backs, 1);
}

TEST_F(HandBack, ALargeViewAndWhatIsLeftOfItOutliveIt) {
  const std::string text = Pattern(2000);
  Say(far, text);
  ASSERT_EQ(near.View(kPatience)->size(), text.size());
  EXPECT_FALSE(near.Consume(500));
  const std::span<const std::byte> view = *near.View(kPatience);
  ReleaseFar();
  EXPECT_EQ(Text(view), text.substr(500));
  EXPECT_FALSE(near.Consume(500));
  EXPECT_EQ(Hear(near, 1000), text.substr(1000));
}

TEST_F(HandBack, ASmallReservationAfterACommitOutlivesIt) {
  Put("first ", *near.Reserve(6, kPatience));
  EXPECT_EQ(*near.Commit(6, kPatience), 6);
  const std::span<std::byte> space = *near.Reserve(6, kPatience);
  EXPECT_EQ(near.Commit(7, kPatience).error().value(), EINVAL);
  ReleaseFar();
  Put("second", space);
  EXPECT_EQ(*near.Commit(6, kPatience), 6);
  EXPECT_EQ(Hear(far_fd_, 12), "first second");
}

TEST_F(HandBack, AViewThatIsHeldUntilTheRingStallsStaysValid) {
  Say(far, "held");
  const std::span<const std::byte> view = *near.View(kPatience);
  ASSERT_TRUE(Eventually([this] { return far.Info()->hand_backs > 0; }));
  const std::string more = Pattern(30'000);
  Say(far, more);
  EXPECT_EQ(Text(view), "held");
  EXPECT_FALSE(near.Consume(4));
  EXPECT_TRUE(Hear(near, more.size()) == more);
}

TEST(AcrossAnUpgrade, AViewAndAReservationFromTcpStayValid) {
  Pair pair;
  Say(pair.far, "old");
  const std::span<const std::byte> view = *pair.near.View(kPatience);
  Put("new", *pair.near.Reserve(3, kPatience));
  pair.Upgrade();
  Say(pair.far, "er");
  EXPECT_EQ(Text(view), "old");
  EXPECT_FALSE(pair.near.Consume(2));
  EXPECT_EQ(*pair.near.Commit(3), 3);
  EXPECT_EQ(Hear(pair.near, 3), "der");
  EXPECT_EQ(Hear(pair.far, 3), "new");
}

}  // namespace
}  // namespace smcsock::test
