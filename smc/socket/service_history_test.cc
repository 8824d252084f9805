#include "smc/socket/service_history.h"

#include <gtest/gtest.h>

#include "smc/socket/trigger.h"

namespace smcsock {
namespace {

class ServiceHistoryTest : public testing::Test {
 protected:
  // A connection that stays on TCP. Returns how many attempts it makes.
  int Run(bool is_opener, int calls) {
    Trigger trigger;
    trigger.SetService(&history_);
    trigger.Reset(is_opener, /*eager=*/false);
    offered_at_once_ = trigger.SpareIsDue();
    int attempts = 0;
    for (int i = 0; i < calls; ++i) {
      trigger.Count(64);
      if (!trigger.Due(kSecond) || !trigger.Begin()) continue;
      ++attempts;
      if (!trigger.EndEarlyAttempt()) trigger.Failed(kSecond);
    }
    trigger.OnClosed(/*usable=*/true);
    return attempts;
  }
  int RunMany(int connections, bool is_opener, int calls) {
    int attempts = 0;
    for (int i = 0; i < connections; ++i) attempts += Run(is_opener, calls);
    return attempts;
  }

  ServiceHistory history_;
  bool offered_at_once_ = false;
};

TEST_F(ServiceHistoryTest, ConnectionsThatCannotGainTryNothing) {
  EXPECT_EQ(RunMany(1000, true, 8), 0);
  EXPECT_FALSE(offered_at_once_);
  EXPECT_EQ(RunMany(1000, false, 8), 0);
}

TEST_F(ServiceHistoryTest, ABriefProcessTriesNothing) {
  EXPECT_EQ(Run(true, 100), 0);
}

TEST_F(ServiceHistoryTest, ShortConnectionsLookForAPeerTogether) {
  EXPECT_GT(RunMany(10, true, 40), 0);
  EXPECT_TRUE(offered_at_once_);
  RunMany(10, true, 2);
  EXPECT_FALSE(offered_at_once_);
}

TEST_F(ServiceHistoryTest, WhereBothEndsSleepOnlyLongerConnectionsPay) {
  RunMany(20, true, 40);
  for (int i = 0; i < 6; ++i) history_.OnLease(/*slept=*/true);
  RunMany(100, true, 40);
  EXPECT_FALSE(offered_at_once_);
  RunMany(20, true, 100);
  EXPECT_FALSE(offered_at_once_);
  RunMany(20, true, 160);
  EXPECT_TRUE(offered_at_once_);
  // The cores may have become free meanwhile.
  RunMany(200, true, 40);
  EXPECT_TRUE(offered_at_once_);
}

TEST_F(ServiceHistoryTest, InACrowdAnotherGroupIsRare) {
  history_.OnGroupBegan();
  history_.OnCrowded();
  EXPECT_TRUE(history_.sleepy());
  EXPECT_EQ(RunMany(1, true, 2), 0);
  EXPECT_EQ(RunMany(30, true, 200), 0);
}

TEST_F(ServiceHistoryTest, OneLuckyLeaseDoesNotEndACrowd) {
  for (int i = 0; i < 8; ++i) history_.OnLease(/*slept=*/true);
  history_.OnLease(/*slept=*/false);
  EXPECT_TRUE(history_.sleepy());
  history_.OnLease(/*slept=*/false);
  EXPECT_FALSE(history_.sleepy());
}

TEST_F(ServiceHistoryTest, AnOpenerSeldomTroublesAPlainServer) {
  RunMany(5000, true, 40);
  EXPECT_LT(RunMany(10'000, true, 40), 50);
}

TEST_F(ServiceHistoryTest, AnAcceptorProbesSomeOfItsPlainClients) {
  RunMany(100, false, 40);
  EXPECT_EQ(RunMany(400, false, 40), 200);
}

TEST_F(ServiceHistoryTest, PeersThatGoTooSoonRaiseTheBarAndOthersLowerIt) {
  const uint32_t first = history_.Threshold(true);
  for (int i = 0; i < 3; ++i) {
    history_.OnGroupBegan();
    history_.OnGroupEnded(/*paid=*/false);
  }
  EXPECT_TRUE(history_.peers_are_brief());
  EXPECT_EQ(history_.Threshold(true), 8 * first);
  for (int i = 0; i < 2; ++i) {
    history_.OnGroupBegan();
    history_.OnGroupEnded(/*paid=*/true);
  }
  EXPECT_EQ(history_.Threshold(true), first);
}

}  // namespace
}  // namespace smcsock
