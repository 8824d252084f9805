#include "smc/progress/silence_detector.h"

#include <gtest/gtest.h>

#include "linkgroup/test_groups.h"

namespace smcsock {
namespace {

struct FakeChannel final : linkgroup::ControlChannel {
  int fd() const override { return -1; }
  Result Send(Bytes /*message*/, int /*fd*/) override { return Result::kDone; }
  Result Receive(linkgroup::ControlMessage& /*message*/) override {
    return Result::kWouldBlock;
  }
  bool Silent() const override { return silent; }

  bool silent = true;
};

class SilenceDetectorTest : public testing::Test {
 protected:
  SilenceDetectorTest() {
    groups_.Connect();
    groups_.Settle();
  }

  bool DroppedAfter(Nanos time = SilenceDetector::kInterval) {
    groups_.client.link().PollLocking();
    return detector_.ChannelIsDropped(channel_, groups_.client.group,
                                      groups_.now += time);
  }

  linkgroup::TestGroups groups_{/*mapped=*/false};
  FakeChannel channel_;
  SilenceDetector detector_;
};

TEST_F(SilenceDetectorTest, ASilentChannelIsDroppedOnceALinkHasAnswered) {
  EXPECT_FALSE(DroppedAfter());
  EXPECT_FALSE(DroppedAfter(SilenceDetector::kInterval - 1));
  EXPECT_TRUE(DroppedAfter(1));
}

TEST_F(SilenceDetectorTest, AnOutageKeepsTheChannel) {
  groups_.client.link().WithholdCompletionsForTest(true);
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(DroppedAfter());
  EXPECT_TRUE(detector_.silent());
}

TEST_F(SilenceDetectorTest, EachSilenceNeedsItsOwnAnswer) {
  EXPECT_FALSE(DroppedAfter());
  channel_.silent = false;
  EXPECT_FALSE(DroppedAfter());
  channel_.silent = true;
  EXPECT_FALSE(DroppedAfter());
  EXPECT_TRUE(DroppedAfter());
}

}  // namespace
}  // namespace smcsock
