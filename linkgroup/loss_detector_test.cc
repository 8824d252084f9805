#include "linkgroup/loss_detector.h"

#include <gtest/gtest.h>

namespace smcsock::linkgroup {
namespace {

constexpr uint8_t kTimeout = 17;  // 537 ms.

bool LossyAfter(int count, Nanos delay, Nanos gap) {
  LossDetector detector;
  Nanos now = 100 * kSecond;
  for (int i = 0; i < count; ++i) {
    detector.OnCompleted(now += gap + delay, delay, kTimeout);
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

}  // namespace
}  // namespace smcsock::linkgroup
