#include "smc/lease/stall_detector.h"

#include <gtest/gtest.h>

#include "base/timing.h"

namespace smcsock {
namespace {

using Sample = StallDetector::Sample;
using timing::kStall;

constexpr Nanos kLong = 10 * timing::kBusyPeerStall;

// `change` is applied before each tick. Gives kNever if there is no stall.
Nanos TimeToStall(Sample sample, void (*change)(Sample&)) {
  StallDetector detector(kStall);
  for (Nanos time = 0; time < kLong; time += timing::kTick) {
    change(sample);
    if (detector.Check(kSecond + time, sample)) return time;
  }
  return kNever;
}

TEST(StallDetectorTest, OnlyUnreadBytesThatDoNotMoveAreAStall) {
  EXPECT_EQ(TimeToStall({.unread = true}, [](Sample&) {}), kStall);
  EXPECT_EQ(TimeToStall({}, [](Sample&) {}), kNever);
  EXPECT_EQ(TimeToStall({.unread = true}, [](Sample& s) { ++s.progress; }),
            kNever);
}

TEST(StallDetectorTest, ABusyPeerGetsLongerUnlessTheRingIsFull) {
  const auto busy = [](Sample& s) { ++s.arrivals; };
  const Nanos time = TimeToStall({.unread = true, .has_room = true}, busy);
  EXPECT_GE(time, timing::kBusyPeerStall);
  EXPECT_LE(time, timing::kBusyPeerStall + kStall);
  EXPECT_EQ(TimeToStall({.unread = true}, busy), kStall);
}

TEST(StallDetectorTest, NeedsTicksOnlyWhileBytesAreUnread) {
  StallDetector detector(kStall);
  detector.Check(kSecond, {.unread = true});
  EXPECT_TRUE(detector.watching());
  detector.Check(kSecond + timing::kTick, {});
  EXPECT_FALSE(detector.watching());
  EXPECT_FALSE(detector.Check(kSecond + kLong, {.unread = true}));
}

}  // namespace
}  // namespace smcsock
