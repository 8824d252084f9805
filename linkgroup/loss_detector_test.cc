#include "linkgroup/loss_detector.h"

#include <gtest/gtest.h>

namespace smcsock::linkgroup {
namespace {

constexpr uint8_t kTimeout = 17;  // 537 ms.

constexpr Nanos kPause = 50 * kMillisecond;

// The queue stands still `count` times, and is empty for `gap` in between.
bool LossyAfter(int count, Nanos delay, Nanos gap) {
  LossDetector detector;
  Nanos now = 100 * kSecond;
  for (uint64_t done = 0; done < static_cast<uint64_t>(count); ++done) {
    now += gap;
    for (const Nanos end = now + delay; now < end; now += kPause) {
      EXPECT_FALSE(detector.Look(now, {done + 1, done + 1, done}, kTimeout));
    }
    EXPECT_FALSE(detector.Look(now, {done + 1, done + 1, done + 1}, kTimeout));
    EXPECT_EQ(detector.next_look(), kNever);
  }
  return detector.lossy();
}

TEST(LossDetectorTest, ThreeTimeoutsInCloseSuccessionAreLoss) {
  EXPECT_FALSE(LossyAfter(2, 500 * kMillisecond, kSecond));
  EXPECT_TRUE(LossyAfter(3, 500 * kMillisecond, kSecond));
}

TEST(LossDetectorTest, RareTimeoutsSlowHostsAndOutagesAreNot) {
  EXPECT_FALSE(LossyAfter(20, 500 * kMillisecond, 10 * kSecond));
  EXPECT_FALSE(LossyAfter(20, 100 * kMillisecond, 0));
  EXPECT_FALSE(LossyAfter(20, 2 * kSecond, kSecond));
}

TEST(LossDetectorTest, ALongQueueThatMovesIsNot) {
  LossDetector detector;
  Nanos now = 100 * kSecond;
  for (uint64_t done = 0; done < 1000; ++done, now += kPause) {
    EXPECT_FALSE(detector.Look(now, {done + 10, done + 10, done}, kTimeout));
  }
  EXPECT_FALSE(detector.lossy());
}

TEST(LossDetectorTest, AsksForASignalOnlyOnceTrafficHasStopped) {
  LossDetector detector;
  EXPECT_FALSE(detector.Look(kSecond, {.posted = 1}, kTimeout));
  EXPECT_FALSE(detector.Look(2 * kSecond, {.posted = 2}, kTimeout));
  EXPECT_TRUE(detector.Look(3 * kSecond, {.posted = 2}, kTimeout));
  EXPECT_NE(detector.next_look(), kNever);
}

}  // namespace
}  // namespace smcsock::linkgroup
