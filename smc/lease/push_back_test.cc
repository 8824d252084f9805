#include "smc/lease/push_back.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/timing.h"

namespace smcsock {
namespace {

constexpr size_t kRing = 256 << 10;

class PushBackTest : public testing::Test {
 protected:
  // The reader takes `size` bytes, and the writer fills the ring again.
  void Refill(size_t size, Nanos after = kMillisecond) {
    now_ += after;
    produced_ += size;
    push_back_.OnFull(now_, produced_, produced_ - kRing, kRing);
  }
  void StayAheadUntilTcpWouldBeFull() {
    for (int i = 0; i < 8; ++i) {
      ASSERT_FALSE(push_back_.as_on_tcp());
      Refill(kRing / 2);
    }
    ASSERT_TRUE(push_back_.as_on_tcp());
  }
  void SetUp() override { Refill(0); }

  PushBack push_back_;
  Nanos now_ = kSecond;
  uint64_t produced_ = kRing;
};

TEST_F(PushBackTest, TimesTheReadersProgress) {
  const Nanos became_full = now_;
  Refill(0);
  EXPECT_FALSE(push_back_.reader_is_emptying());
  EXPECT_EQ(push_back_.last_progress(), became_full);
  Refill(100);
  EXPECT_TRUE(push_back_.reader_is_emptying());
  EXPECT_EQ(push_back_.last_progress(), now_);
}

TEST_F(PushBackTest, AFullRingShowsOnceTcpWouldBeFull) {
  EXPECT_FALSE(push_back_.Shows(produced_));
  StayAheadUntilTcpWouldBeFull();
  EXPECT_TRUE(push_back_.Shows(produced_ + kRing));
  EXPECT_FALSE(push_back_.Shows(produced_ + kRing + 1));
}

TEST_F(PushBackTest, StartsAgainWhenTheReaderHasCaughtUp) {
  StayAheadUntilTcpWouldBeFull();
  Refill(2 * kRing);
  StayAheadUntilTcpWouldBeFull();
  Refill(kRing, timing::kStall + 1);
  EXPECT_FALSE(push_back_.as_on_tcp());
}

TEST_F(PushBackTest, ASlowReaderHasNotCaughtUp) {
  StayAheadUntilTcpWouldBeFull();
  Refill(kRing / 2, 10 * timing::kStall);
  EXPECT_TRUE(push_back_.as_on_tcp());
}

TEST_F(PushBackTest, ABacklogCountsUntilTheReaderCatchesUp) {
  std::construct_at(&push_back_);
  push_back_.OnBacklog();
  Refill(0);
  EXPECT_TRUE(push_back_.as_on_tcp());
  Refill(2 * kRing);
  EXPECT_FALSE(push_back_.as_on_tcp());
}

TEST_F(PushBackTest, TrustsTheReaderOfARecurringOneWayStream) {
  Refill(2 * kRing);
  EXPECT_FALSE(push_back_.reader_is_emptying());
  push_back_.OnRecurring(now_);
  Refill(2 * kRing);
  EXPECT_TRUE(push_back_.reader_is_emptying());
  Refill(2 * kRing, timing::kStall + 1);
  EXPECT_FALSE(push_back_.reader_is_emptying());
  push_back_.NoteConsumed(1);
  Refill(2 * kRing);
  EXPECT_FALSE(push_back_.reader_is_emptying());
}

TEST_F(PushBackTest, ARefusalShowsUntilTheNextWrite) {
  push_back_.OnRefused(produced_);
  EXPECT_TRUE(push_back_.Shows(produced_));
  EXPECT_FALSE(push_back_.Shows(produced_ + 1));
}

}  // namespace
}  // namespace smcsock
