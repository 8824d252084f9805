// The clock here is a variable, so nothing depends on the machine's speed.

#include "smc/wait/spin_policy.h"

#include "gtest/gtest.h"

namespace smcsock {
namespace {

using Step = SpinPolicy::Step;

constexpr Nanos kSleepCost = 10 * kMicrosecond;
constexpr Nanos kTurn = 100;

class SpinPolicyTest : public testing::Test {
 protected:
  // A wait whose event comes after `delay`. Returns whether spinning caught it.
  bool Wait(Nanos delay) {
    const Nanos event = now_ + delay;
    SpinPolicy policy(history_, now_, terms_);
    for (spun_ = 0; now_ < event;) {
      const Step step = policy.Next(now_);
      if (step == Step::kSleep) {
        now_ = event;
        cpu_ += kSleepCost;
        return false;
      }
      const Nanos before = now_;
      now_ += step == Step::kYield ? yield_cost_ : kTurn;
      spun_ += kTurn;
      cpu_ += kTurn;
      if (step == Step::kYield) {
        ++yields_;
        policy.NoteYield(before, now_);
      }
    }
    return true;
  }
  int Caught(int waits, Nanos delay) {
    int caught = 0;
    for (int i = 0; i < waits; ++i) caught += Wait(delay) ? 1 : 0;
    return caught;
  }

  SpinPolicy::History history_{};
  SpinPolicy::Terms terms_{.sleep_cost = kSleepCost};
  Nanos now_ = kSecond;
  Nanos yield_cost_ = kTurn;  // Nobody else wants the core.
  Nanos spun_ = 0;
  Nanos cpu_ = 0;
  int yields_ = 0;
};

TEST_F(SpinPolicyTest, CatchesQuickAnswersAndSitsOutAHiccup) {
  EXPECT_EQ(Caught(10'000, kMicrosecond), 10'000);
  EXPECT_LT(yields_, 100);
  EXPECT_TRUE(Wait(80 * kMicrosecond));
  EXPECT_FALSE(Wait(kSecond));
  EXPECT_TRUE(Wait(80 * kMicrosecond));
}

TEST_F(SpinPolicyTest, NoSteadyDelayCostsMuchMoreThanSleeping) {
  constexpr int kWaits = 20'000;
  for (Nanos delay = kMicrosecond; delay < 10 * kMillisecond; delay *= 2) {
    cpu_ = 0;
    for (int i = 0; i < kWaits; ++i) {
      now_ += kSleepCost;  // Work, which leaves the peer no saving.
      Wait(delay);
    }
    EXPECT_LT(cpu_, kWaits * kSleepCost * 21 / 20) << delay;
  }
}

TEST_F(SpinPolicyTest, StartsAgainAsSoonAsThePeerSpins) {
  terms_.woke_peer = true;
  EXPECT_LT(Caught(10'000, 60 * kMicrosecond), 200);
  terms_.woke_peer = false;
  EXPECT_EQ(Caught(100, kMicrosecond), 100);
}

TEST_F(SpinPolicyTest, NowAndThenWaitsForASlowWakeUp) {
  terms_.woke_peer = true;
  Caught(1000, kSecond);
  EXPECT_GT(Caught(5000, 500 * kMicrosecond), 0);
}

TEST_F(SpinPolicyTest, ASpinEndsWithItsTimeout) {
  terms_.timeout = 5 * kMicrosecond;
  EXPECT_FALSE(Wait(kSecond));
  EXPECT_EQ(spun_, 5 * kMicrosecond);
}

TEST_F(SpinPolicyTest, LeavesACrowdedCoreUntilItIsFree) {
  yield_cost_ = 5 * kMicrosecond;
  EXPECT_LT(Caught(100'000, 8 * kMicrosecond), 100);
  EXPECT_LT(yields_, 50);
  yield_cost_ = kTurn;
  now_ += kSecond;
  EXPECT_EQ(Caught(100, kMicrosecond), 100);
}

TEST_F(SpinPolicyTest, SeldomGivesATimeSliceAway) {
  yield_cost_ = 4 * kMillisecond;
  Caught(1000, 50 * kMicrosecond);
  EXPECT_EQ(yields_, 1);
}

TEST_F(SpinPolicyTest, MakesWayForASchedulersThreadsAndGoesOn) {
  terms_.has_scheduler = true;
  yield_cost_ = 5 * kMicrosecond;
  EXPECT_EQ(Caught(1000, 25 * kMicrosecond), 1000);
  EXPECT_GE(yields_, 2000);
}

TEST_F(SpinPolicyTest, WithASchedulerItStillLeavesTheCoreToLongTasks) {
  terms_.has_scheduler = true;
  yield_cost_ = 4 * kMillisecond;
  Caught(1000, 25 * kMicrosecond);
  EXPECT_EQ(yields_, 1);
}

TEST_F(SpinPolicyTest, WithASchedulerSlowTrafficCostsNoMore) {
  constexpr int kWaits = 20'000;
  terms_.has_scheduler = true;
  Caught(kWaits, 2 * kMillisecond);
  EXPECT_LT(cpu_, kWaits * kSleepCost * 21 / 20);
}

TEST_F(SpinPolicyTest, AQuotaLeavesOnlyTheClearGains) {
  EXPECT_EQ(Caught(5000, 8 * kMicrosecond), 5000);
  terms_.has_quota = true;
  EXPECT_LT(Caught(5000, 8 * kMicrosecond), 1000);
  now_ += kSecond;
  Caught(100, kMicrosecond);
  EXPECT_EQ(Caught(5000, kMicrosecond), 5000);
}

TEST_F(SpinPolicyTest, AFixedTimeIsKeptWhateverItCosts) {
  terms_.fixed = 50 * kMicrosecond;
  yield_cost_ = kMillisecond;
  EXPECT_EQ(Caught(1000, 60 * kMicrosecond), 0);
  EXPECT_EQ(spun_, 50 * kMicrosecond);
  EXPECT_EQ(yields_, 0);
  terms_.fixed = 0;
  EXPECT_FALSE(Wait(kTurn));
  EXPECT_EQ(spun_, 0);
}

TEST_F(SpinPolicyTest, SleepsIfTheClockJumpsBack) {
  SpinPolicy policy(history_, now_, terms_);
  ASSERT_TRUE(policy.spinning());
  EXPECT_EQ(policy.Next(now_ - 1), Step::kSleep);
}

}  // namespace
}  // namespace smcsock
