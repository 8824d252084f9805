// This test is always a debug build.

#include "base/lock_rank.h"

#include <thread>

#include "base/mutex.h"
#include "gtest/gtest.h"

namespace smcsock {
namespace {

class LockRankDeathTest : public testing::Test {
 protected:
  Mutex early_{LockRank::kFdTable};
  Mutex late_{LockRank::kAllocator};
};

TEST_F(LockRankDeathTest, LocksInOrderAreTrackedUntilReleased) {
  {
    const Lock first(early_);
    const Lock second(late_);
    EXPECT_TRUE(HeldRanks::Contains(LockRank::kFdTable));
    EXPECT_TRUE(HeldRanks::Contains(LockRank::kAllocator));
  }
  EXPECT_TRUE(HeldRanks::Empty());
}

TEST_F(LockRankDeathTest, AnEarlierRankAfterALaterOneIsFatal) {
  const Lock first(late_);
  EXPECT_DEATH(const Lock second(early_), "out of order");
}

TEST_F(LockRankDeathTest, TwoLocksOfOneRankAreFatal) {
  Mutex twin{LockRank::kFdTable};
  const Lock first(early_);
  EXPECT_DEATH(const Lock second(twin), "out of order");
}

TEST_F(LockRankDeathTest, AssertHeldNeedsThisThreadToHoldIt) {
  EXPECT_DEATH(late_.AssertHeld(), "check failed");
  const Lock lock(early_);
  early_.AssertHeld();
}

TEST_F(LockRankDeathTest, EachThreadHasItsOwnRanks) {
  const Lock first(late_);
  std::thread([this] {
    EXPECT_TRUE(HeldRanks::Empty());
    const Lock second(early_);
  }).join();
}

}  // namespace
}  // namespace smcsock
