#include <gtest/gtest.h>

#include <cstdint>
#include <iostream>
#include <vector>

#include "smc/lease/handover_model.h"

namespace smcsock::model {
namespace {

using enum Event;
using Events = std::vector<Event>;

Events Calls() {
  return {kEndLazily,    kLeaveLink,    kShutdownWrite,
          kShutdownRead, kShutdownBoth, kLeave,
          kClose,        kCloseShared,  kCloseToRelative};
}

Events Faults() {
  return {
      kKill,    kFailLink, kLoseChannel, kFillSendBuffer, kNearlyFillSendBuffer,
      kFillLink};
}

Events operator+(Events events, const Events& more) {
  events.insert(events.end(), more.begin(), more.end());
  return events;
}

// The parameter says whether the transport is RDMA.
class HandoverTest : public testing::TestWithParam<bool> {
 protected:
  void TearDown() override { std::cout << states_ << " states\n"; }

  static bool rdma() { return GetParam(); }
  // RDMA's messages make for many more states, so it mostly does without split
  // rounds. Each message there can be delayed by itself anyway.
  static Scenario Between(Scenario::Side a, Scenario::Side b) {
    return {.options = {.rdma = rdma(), .split_rounds = !rdma()},
            .sides = {a, b}};
  }
  // Returns the excuses that were needed.
  uint32_t ExpectSound(const Scenario& scenario, uint32_t known_limits = 0) {
    const Result result = Explore(scenario, known_limits);
    EXPECT_EQ(result.violation, Violation::kNone) << result.trace;
    states_ += result.states;
    return result.excuses_needed;
  }
  Violation Find(Scenario scenario, Mistake mistake = Mistake::kNone) {
    scenario.options.mistake = mistake;
    const Result result = Explore(scenario);
    states_ += result.states;
    return result.violation;
  }

 private:
  size_t states_ = 0;
};

TEST_P(HandoverTest, OneCallOfTheWriterOrTheReader) {
  for (const bool by_writer : {true, false}) {
    Scenario scenario = Between({.writes = 2}, {});
    scenario.sides[by_writer ? 0 : 1].events = Calls();
    scenario.options.split_rounds = true;
    ExpectSound(scenario);
  }
}

TEST_P(HandoverTest, OneCallWhileBothWriteAndTcpIsSlow) {
  Scenario scenario = Between({.writes = 1, .events = Calls()}, {.writes = 1});
  scenario.slow_tcp = true;
  ExpectSound(scenario);
}

TEST_P(HandoverTest, ACallAtEachEnd) {
  ExpectSound(Between({.writes = rdma() ? 1 : 2, .events = Calls()},
                      {.events = Calls()}),
              kLateDuplicate);
}

TEST_P(HandoverTest, TwoCallsAtOneEnd) {
  const int writes = rdma() ? 1 : 2;
  ExpectSound(
      Between({.writes = writes, .most_calls = 2, .events = Calls()}, {}));
  ExpectSound(Between({.writes = writes}, {.most_calls = 2, .events = Calls()}),
              kLateDuplicate);
}

TEST_P(HandoverTest, AFaultAndACallOfTheWriter) {
  ExpectSound(
      Between({.writes = 1, .events = Calls() + Faults()}, {.events = {kKill}}),
      kLateDuplicate);
}

TEST_P(HandoverTest, AFaultAndACallOfTheReader) {
  ExpectSound(Between({.writes = 1, .events = Faults()},
                      {.events = Calls() + Events{kKill}}),
              kLateDuplicate);
}

TEST_P(HandoverTest, AResendThatDoesNotFitStaysPending) {
  const Scenario scenario =
      Between({.writes = rdma() ? 2 : 3,
               .most_calls = 2,
               .events = {kEndLazily, kShutdownWrite, kClose, kFillSendBuffer,
                          kNearlyFillSendBuffer}},
              {.events = {kEndLazily}});
  EXPECT_EQ(ExpectSound(scenario), kNoExcuse);
}

TEST_P(HandoverTest, LosingTheLinkOrTheChannelResetsNothing) {
  Scenario scenario = Between(
      {.writes = 1, .events = {kShutdownWrite, kFailLink, kLoseChannel}},
      {.writes = 1});
  scenario.slow_tcp = true;
  scenario.most_faults = rdma() ? 1 : 2;
  EXPECT_EQ(ExpectSound(scenario), kNoExcuse);
}

TEST_P(HandoverTest, AKilledWriterCostsAResetOnlyOnRdma) {
  Scenario scenario = Between({.writes = 2, .events = {kEndLazily, kKill}}, {});
  scenario.options.split_rounds = scenario.slow_tcp = true;
  EXPECT_EQ(ExpectSound(scenario), rdma() ? kRdmaOwnerKilled : kNoExcuse);
}

TEST_P(HandoverTest, TwoFaults) {
  Scenario scenario = Between({.writes = 2, .events = Faults()},
                              {.events = {kKill, kFillLink}});
  scenario.most_faults = 2;
  ExpectSound(scenario, kLateDuplicate | kNoWayToTell);
}

TEST_P(HandoverTest, AReaderLeavesWithoutTheLinkAndTheChannel) {
  Scenario scenario = Between(
      {.writes = 1, .events = {kFailLink, kLoseChannel}}, {.events = {kLeave}});
  scenario.most_faults = 2;
  ExpectSound(scenario, rdma() ? kNoWayToTell : kNoExcuse);
}

TEST_P(HandoverTest, ARelativeWritesOnAfterAPendingResend) {
  Scenario scenario = Between(
      {.writes = rdma() ? 2 : 3,
       .events = {kFillSendBuffer, kNearlyFillSendBuffer, kCloseToRelative}},
      {});
  scenario.slow_tcp = true;
  EXPECT_EQ(ExpectSound(scenario), kNoExcuse);
}

TEST_P(HandoverTest, ACutMeetsACallOfTheReaderOrASecondFault) {
  const int writes = rdma() ? 1 : 2;
  ExpectSound(
      Between({.writes = writes, .events = {kFillSendBuffer, kCloseToRelative}},
              {.events = {kShutdownRead, kLeave, kClose}}),
      kLateDuplicate);
  Scenario scenario = Between(
      {.writes = writes,
       .events = {kFillSendBuffer, kCloseToRelative, kFailLink, kFillLink}},
      {});
  scenario.most_faults = 2;
  ExpectSound(scenario, rdma() ? kNoWayToSend : kNoExcuse);
}

TEST_P(HandoverTest, AnUpgradeMeetsACallOrAFault) {
  for (Scenario scenario :
       {Between({.writes = 2, .events = Calls()}, {}),
        Between({.writes = 2}, {.events = Calls()}),
        Between({.writes = 2, .events = Faults()}, {.events = {kKill}})}) {
    scenario.starts_on_tcp = true;
    ExpectSound(scenario, kLateDuplicate);
  }
}

// A limit that has been overcome is to be taken out of the model.
TEST_P(HandoverTest, TheKnownLimitsAreReal) {
  EXPECT_EQ(Find(Between({.writes = 1, .events = {kEndLazily}},
                         {.events = {kClose}})),
            Violation::kNeedlessReset);
  if (!rdma()) return;

  Scenario cut_off =
      Between({.writes = 1, .events = {kFailLink, kLoseChannel}}, {});
  cut_off.most_faults = 2;
  EXPECT_EQ(Find(cut_off), Violation::kNeedlessReset);
  Scenario nowhere = Between(
      {.writes = 1, .events = {kFailLink, kFillSendBuffer, kClose}}, {});
  nowhere.most_faults = 2;
  EXPECT_EQ(Find(nowhere), Violation::kWaitsForPeer);
}

TEST_P(HandoverTest, FindsACutThatTheReaderIsNotToldOf) {
  EXPECT_NE(
      Find(Between({.writes = 2, .events = {kFillSendBuffer, kCloseToRelative}},
                   {}),
           Mistake::kCutWithoutAWord),
      Violation::kNone);
}

TEST_P(HandoverTest, FindsAByteThatComesTwice) {
  EXPECT_EQ(Find(Between({.writes = 2, .events = {kEndLazily}}, {}),
                 Mistake::kResendOneTooMany),
            Violation::kWrongByte);
}

TEST_P(HandoverTest, FindsAByteThatIsTakenBack) {
  EXPECT_EQ(Find(Between({.writes = 1, .events = {kKill}}, {}),
                 Mistake::kEmptyRingAtDeath),
            Violation::kByteTakenBack);
}

TEST_P(HandoverTest, FindsAnEarlyEnd) {
  EXPECT_EQ(
      Find(Between({.writes = 1, .events = {kKill}}, {.events = {kLeave}}),
           Mistake::kNeverReset),
      Violation::kEarlyEnd);
}

TEST_P(HandoverTest, FindsANeedlessReset) {
  EXPECT_EQ(Find(Between({.writes = 1, .events = {kLoseChannel}},
                         {.events = {kLeave}}),
                 Mistake::kTakeChannelLossForDeath),
            Violation::kNeedlessReset);
}

TEST_P(HandoverTest, FindsAHang) {
  EXPECT_EQ(Find(Between({.writes = 1}, {.events = {kLeave}}),
                 Mistake::kResendNothing),
            Violation::kHang);
}

TEST_P(HandoverTest, FindsACloseThatWaitsForThePeer) {
  EXPECT_EQ(
      Find(Between({.writes = 1, .events = {kFillSendBuffer, kClose}}, {}),
           Mistake::kInsistOnResend),
      Violation::kWaitsForPeer);
}

TEST_P(HandoverTest, FindsADriverThatBlamesItsPeer) {
  EXPECT_EQ(Find(Between({.writes = 1, .events = {kEndLazily}}, {}),
                 Mistake::kCallRingBroken),
            Violation::kDriverWentWrong);
}

INSTANTIATE_TEST_SUITE_P(, HandoverTest, testing::Bool(), [](const auto& info) {
  return info.param ? "Rdma" : "Mapped";
});

}  // namespace
}  // namespace smcsock::model
