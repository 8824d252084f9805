#include "smc/lease/gate.h"

#include <gtest/gtest.h>

#include <utility>

namespace smcsock {
namespace {

TEST(GateTest, ClosesOnlyWithNoCallInFlight) {
  Gate gate;
  Gate::Pass pass(gate);
  ASSERT_TRUE(pass);
  EXPECT_EQ(pass.Use([&] { return gate.TryClose() ? 1 : 7; }), 7);
  EXPECT_TRUE(gate.TryClose());
  EXPECT_TRUE(gate.TryClose());
}

TEST(GateTest, GivesNoPassUntilItIsOpened) {
  Gate gate;
  ASSERT_TRUE(gate.TryClose());
  const Gate::Pass refused(gate);
  EXPECT_FALSE(refused);
  EXPECT_FALSE(gate.busy());
  gate.Open();
  EXPECT_TRUE(Gate::Pass(gate));
}

TEST(GateTest, AMovedPassCountsOnce) {
  Gate gate;
  {
    Gate::Pass first(gate);
    const Gate::Pass second(std::move(first));
    EXPECT_EQ(gate.calls(), 1U);
  }
  EXPECT_EQ(gate.calls(), 0U);
}

TEST(GateTest, APassFromBeforeAResetNoLongerCounts) {
  Gate gate;
  Gate::Pass stale(gate);
  gate.Reset();
  EXPECT_FALSE(gate.busy());
  const Gate::Pass fresh(gate);
  stale.Leave();
  EXPECT_EQ(gate.calls(), 1U);
}

}  // namespace
}  // namespace smcsock
