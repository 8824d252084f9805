// The clock here is a variable, so nothing depends on the machine's speed.

#include "smc/wait/spin_policy.h"

#include <utility>

#include "gtest/gtest.h"

namespace smcsock {
namespace {

using Step = SpinPolicy::Step;

class SpinPolicyTest : public testing::Test {
 protected:
  // A wait whose event comes after `delay`. Returns whether spinning caught it.
  bool Wait(Nanos delay, Nanos timeout = kNever) {
    const Nanos start = now_;
    SpinPolicy policy(history_, now_, timeout);
    yields_ = 0;
    for (;;) {
      spun_ = now_ - start;
      const Step step = policy.Next(now_);
      if (step == Step::kSleep) return false;
      const Nanos before = now_;
      now_ += step == Step::kYield ? yield_cost_ : kMicrosecond;
      if (step == Step::kYield) {
        ++yields_;
        policy.NoteYield(before, now_);
      }
      if (now_ - start >= delay) return true;
    }
  }
  void BeBusy(int waits = 20) {
    for (int i = 0; i < waits; ++i) Wait(kMicrosecond);
  }

  SpinPolicy::History history_{};
  Nanos now_ = kSecond;
  Nanos yield_cost_ = kMicrosecond / 2;  // Nobody else wants the core.
  Nanos spun_ = 0;
  int yields_ = 0;
};

TEST_F(SpinPolicyTest, RareWaitsNeverSpin) {
  for (int i = 0; i < 1000; ++i) {
    now_ += 10 * kMillisecond;
    ASSERT_FALSE(Wait(kMicrosecond));
    ASSERT_EQ(spun_, 0);
  }
}

TEST_F(SpinPolicyTest, FrequentWaitsSpinAlsoAfterOneLongGap) {
  BeBusy();
  EXPECT_TRUE(Wait(20 * kMicrosecond));
  EXPECT_EQ(yields_, 0);
  now_ += kSecond;
  EXPECT_TRUE(Wait(20 * kMicrosecond));
}

TEST_F(SpinPolicyTest, ASpinEndsWithItsTimeout) {
  BeBusy(2000);
  EXPECT_FALSE(Wait(kNever, 5 * kMicrosecond));
  EXPECT_EQ(spun_, 5 * kMicrosecond);
}

TEST_F(SpinPolicyTest, SuccessesEarnOneLongerSpin) {
  BeBusy();
  EXPECT_FALSE(Wait(500 * kMicrosecond));
  BeBusy(2000);
  EXPECT_FALSE(Wait(kNever));
  EXPECT_GT(spun_, 500 * kMicrosecond);
  EXPECT_LT(spun_, 2 * kMillisecond);
  EXPECT_FALSE(Wait(500 * kMicrosecond));
}

TEST_F(SpinPolicyTest, SpinsThatFailBecomeRare) {
  BeBusy();
  int spins = 0;
  for (int i = 0; i < 1000; ++i) {
    Wait(kNever);
    spins += spun_ != 0 ? 1 : 0;
  }
  EXPECT_GT(spins, 10);
  EXPECT_LT(spins, 50);
}

TEST_F(SpinPolicyTest, YieldsAtOnceAndSpinsNoLongerOnACrowdedCore) {
  BeBusy(2000);
  yield_cost_ = 5 * kMicrosecond;
  EXPECT_TRUE(Wait(50 * kMicrosecond));
  EXPECT_TRUE(Wait(5 * kMicrosecond));
  EXPECT_EQ(yields_, 1);
  EXPECT_FALSE(Wait(500 * kMicrosecond));
}

TEST_F(SpinPolicyTest, StopsYieldingAfterItHasLostATimeSlice) {
  BeBusy();
  yield_cost_ = 4 * kMillisecond;
  Wait(50 * kMicrosecond);
  EXPECT_EQ(yields_, 1);
  EXPECT_TRUE(Wait(50 * kMicrosecond));
  EXPECT_EQ(yields_, 0);
}

TEST_F(SpinPolicyTest, SleepsIfTheClockJumpsBack) {
  BeBusy();
  SpinPolicy policy(history_, now_, kNever);
  ASSERT_TRUE(policy.spinning());
  EXPECT_EQ(policy.Next(now_ - 1), Step::kSleep);
}

}  // namespace
}  // namespace smcsock
