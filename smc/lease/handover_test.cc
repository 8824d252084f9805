#include "smc/lease/handover.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdio>
#include <vector>

#include "smc/lease/handover_model.h"

namespace smcsock::model {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::Key;
using enum Handover::Need;

std::vector<Handover::Need> Anything() {
  return {kStopSending, kEndLazily, kEndNow, kDiscard};
}

// The parameter says whether rings are mapped.
class HandoverTest : public testing::TestWithParam<bool> {
 protected:
  // `least` guards against a model that has stopped getting anywhere.
  static Findings Check(Scenario scenario, size_t least) {
    scenario.mapped = GetParam();
    Findings findings = Explore(scenario);
    std::printf("%zu states\n", findings.states);
    EXPECT_THAT(findings.flaws, IsEmpty());
    EXPECT_GE(findings.states, least);
    if (!scenario.mapped || !scenario.timeouts || !scenario.death) {
      EXPECT_EQ(findings.excused, 0U);
    }
    return findings;
  }
};

TEST_P(HandoverTest, WriterWantsAnything) {
  Check({.bytes = {3, 0},
         .wants = {Anything(), {}},
         .death = true,
         .timeouts = true},
        50'000);
}

TEST_P(HandoverTest, ReaderWantsAnything) {
  const Findings findings = Check({.bytes = {2, 0},
                                   .wants = {{{}, Anything()}},
                                   .death = true,
                                   .timeouts = true},
                                  50'000);
  // The documented limit is real, and is all that the search lets pass.
  EXPECT_EQ(findings.excused > 0, GetParam());
}

TEST_P(HandoverTest, HandBacksCross) {
  const Findings findings =
      Check({.bytes = {2, 0},
             .wants = {{{kStopSending, kDiscard}, {kEndNow, kDiscard}}},
             .death = true,
             .timeouts = true},
            200'000);
  // Every step but kCutTx, or but kAsk and kTellFinal.
  EXPECT_EQ(findings.steps.size(), GetParam() ? 9U : 10U);
}

TEST_P(HandoverTest, BothEndsWrite) {
  Check(
      {.bytes = {1, 1}, .wants = {{{kStopSending}, {kDiscard}}}, .death = true},
      50'000);
  Check({.bytes = {1, 1}, .wants = {{{kEndNow}, {kEndNow}}}, .death = true},
        50'000);
}

TEST_P(HandoverTest, LinkFails) {
  Check({.bytes = {2, 0},
         .wants = {{{kStopSending}, {}}},
         .death = true,
         .link_failure = true,
         .timeouts = true},
        20'000);
}

TEST_P(HandoverTest, LinkFailureAloneNeverResets) {
  const Findings findings =
      Check({.bytes = {2, 1}, .link_failure = true}, 5'000);
  EXPECT_FALSE(findings.steps.contains(Handover::Step::kReset));
}

TEST_P(HandoverTest, ResendFails) {
  Check({.bytes = {2, 0},
         .wants = {{{kDiscard}, {kEndNow}}},
         .failed_resend = true},
        10'000);
}

// Takes minutes. Run it with --gtest_also_run_disabled_tests after a change to
// the state machine.
TEST_P(HandoverTest, DISABLED_BothEndsWantAnything) {
  Check({.bytes = {2, 0},
         .wants = {Anything(), Anything()},
         .death = true,
         .link_failure = true,
         .timeouts = true,
         .failed_resend = true},
        1'000'000);
  Check({.bytes = {1, 1}, .wants = {Anything(), Anything()}, .death = true},
        1'000'000);
}

INSTANTIATE_TEST_SUITE_P(, HandoverTest, testing::Bool(), [](const auto& info) {
  return info.param ? "Mapped" : "Unmapped";
});

TEST(HandoverModelTest, FindsSeededMistakes) {
  struct Seed {
    Mistake mistake;
    bool mapped;
    Flaw flaw;
  };
  for (const Seed seed : std::vector<Seed>{
           {Mistake::kResendFromStart, true, Flaw::kWrongByte},
           {Mistake::kResendFromStart, false, Flaw::kWrongByte},
           {Mistake::kResendSkipsByte, true, Flaw::kWrongByte},
           {Mistake::kCommitDespiteCut, true, Flaw::kWrongByte},
           {Mistake::kIgnoreShortResend, true, Flaw::kEarlyEnd},
           {Mistake::kFinishInsteadOfReset, true, Flaw::kEarlyEnd},
           {Mistake::kFinishInsteadOfReset, false, Flaw::kEarlyEnd},
           {Mistake::kResetWhenWriterDies, true, Flaw::kLostToDeath},
           {Mistake::kIgnoreAsk, false, Flaw::kStuck},
           {Mistake::kImpatientAtOnce, false, Flaw::kNeedlessReset},
       }) {
    SCOPED_TRACE(static_cast<int>(seed.mistake));
    const Findings findings = Explore({.mapped = seed.mapped,
                                       .bytes = {2, 0},
                                       .wants = {{{kEndLazily}, {kEndNow}}},
                                       .death = true,
                                       .mistake = seed.mistake});
    EXPECT_THAT(findings.flaws, Contains(Key(seed.flaw)));
  }
}

}  // namespace
}  // namespace smcsock::model
