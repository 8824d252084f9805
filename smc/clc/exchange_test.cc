#include "smc/clc/exchange.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

namespace smcsock {
namespace {

using Facts = ClcExchange::Facts;
using Links = ClcExchange::Links;
using Phase = ClcExchange::Phase;
using Step = ClcExchange::Step;
using Verdict = ClcExchange::Verdict;
using Type = Clc::Type;
using Steps = std::vector<Step>;

constexpr bool kClient = true;
constexpr bool kServer = false;
constexpr RingSizes kSizes{.wanted = 64 << 10, .largest = 1 << 20};
constexpr Nanos kLate = ClcExchange::kNegotiationTime;

Clc Message(Type type, size_t ring_size = kSizes.wanted) {
  return {.type = type, .ring_size = ring_size, .reason = Reason::kPeerUid};
}

Steps Drive(ClcExchange& exchange, const Facts& facts) {
  Steps steps;
  for (Step step{}; (step = exchange.Next(facts)) != Step::kNone;) {
    exchange.Did(step, facts.now);
    steps.push_back(step);
  }
  return steps;
}

// Brings an exchange with an honest peer as far as `phase`.
ClcExchange At(bool is_client, Phase phase) {
  ClcExchange exchange(is_client, kSizes, 0);
  while (exchange.phase() < phase) {
    const Step step =
        exchange.Next({.ring_confirmed = true, .may_release = true});
    if (step != Step::kNone) {
      exchange.Did(step, 0);
    } else if (exchange.negotiating()) {
      EXPECT_EQ(
          exchange.OnClc(Message(is_client ? Type::kAccept : Type::kConfirm)),
          Verdict::kTaken);
    } else {
      exchange.OnLeaseFinished();
    }
  }
  EXPECT_EQ(exchange.phase(), phase);
  return exchange;
}

TEST(ClcExchange, ClientRunsFromProposalToRelease) {
  ClcExchange client(kClient, kSizes, 0);
  EXPECT_EQ(Drive(client, {}), Steps{Step::kPropose});
  ASSERT_EQ(client.OnClc(Message(Type::kAccept)), Verdict::kTaken);
  EXPECT_EQ(Drive(client, {}), (Steps{Step::kChooseLink, Step::kTakeRings}));
  EXPECT_EQ(Drive(client, {.ring_confirmed = true}), Steps{Step::kBeginLease});
  EXPECT_EQ(Drive(client, {.may_release = true}), Steps{});
  client.OnLeaseFinished();
  EXPECT_EQ(Drive(client, {}), Steps{});
  EXPECT_EQ(Drive(client, {.may_release = true}), Steps{Step::kRelease});
  EXPECT_EQ(client.phase(), Phase::kReleased);
  client.OnRelease();
  EXPECT_EQ(client.phase(), Phase::kDone);
  EXPECT_EQ(client.failure(), Reason::kNone);
}

TEST(ClcExchange, ServerNamesItsRingOnlyOnceTheKeyIsConfirmed) {
  ClcExchange server(kServer, kSizes, 0);
  EXPECT_EQ(Drive(server, {}), (Steps{Step::kChooseLink, Step::kTakeRings}));
  EXPECT_EQ(Drive(server, {.ring_confirmed = true}), Steps{Step::kAccept});
  ASSERT_EQ(server.OnClc(Message(Type::kConfirm)), Verdict::kTaken);
  EXPECT_EQ(Drive(server, {}), Steps{Step::kBeginLease});
}

TEST(ClcExchange, JudgesEachMessageByItsPhase) {
  using enum Verdict;
  struct Row {
    const char* name;
    bool is_client;
    Phase phase;
    Type message;
    Verdict verdict;
    Phase after;
  };
  // clang-format off
  const std::vector<Row> rows = {
    {"good",       kClient, Phase::kProposed,   Type::kAccept,   kTaken,     Phase::kAnswered},
    {"good",       kServer, Phase::kAccepted,   Type::kConfirm,  kTaken,     Phase::kConfirmed},
    {"good",       kClient, Phase::kProposed,   Type::kDecline,  kTaken,     Phase::kDone},
    {"good",       kClient, Phase::kAnnouncing, Type::kDecline,  kTaken,     Phase::kDeclining},
    {"good",       kServer, Phase::kQueued,     Type::kDecline,  kTaken,     Phase::kDone},
    {"good",       kServer, Phase::kAccepted,   Type::kDecline,  kTaken,     Phase::kDone},
    {"early",      kClient, Phase::kQueued,     Type::kAccept,   kViolation, Phase::kQueued},
    {"early",      kServer, Phase::kQueued,     Type::kConfirm,  kViolation, Phase::kQueued},
    {"early",      kServer, Phase::kAnnouncing, Type::kConfirm,  kViolation, Phase::kAnnouncing},
    {"repeated",   kClient, Phase::kAnnouncing, Type::kAccept,   kViolation, Phase::kAnnouncing},
    {"repeated",   kServer, Phase::kAccepted,   Type::kProposal, kViolation, Phase::kAccepted},
    {"repeated",   kServer, Phase::kLeased,     Type::kProposal, kViolation, Phase::kLeased},
    {"wrong role", kClient, Phase::kProposed,   Type::kConfirm,  kViolation, Phase::kProposed},
    {"wrong role", kServer, Phase::kAccepted,   Type::kAccept,   kViolation, Phase::kAccepted},
    {"stale",      kClient, Phase::kLeased,     Type::kDecline,  kStale,     Phase::kLeased},
    {"stale",      kClient, Phase::kEnding,     Type::kAccept,   kStale,     Phase::kEnding},
    {"stale",      kServer, Phase::kReleased,   Type::kConfirm,  kStale,     Phase::kReleased},
  };
  // clang-format on
  for (const Row& row : rows) {
    SCOPED_TRACE(testing::Message()
                 << "row " << &row - rows.data() << ", " << row.name);
    ClcExchange exchange = At(row.is_client, row.phase);
    EXPECT_EQ(exchange.OnClc(Message(row.message)), row.verdict);
    EXPECT_EQ(exchange.phase(), row.after);
  }
}

TEST(ClcExchange, TellsThePeerOfAFailureAsFarAsItNeedsToKnow) {
  struct Row {
    bool is_client;
    Phase phase;
    Facts facts;
    Steps steps;
    Reason failure;
  };
  const Facts lost{.links = Links::kLost};
  const Facts late{.now = kLate};
  const Facts late_without_link{.now = kLate, .links = Links::kNoneActive};
  // clang-format off
  const std::vector<Row> rows = {
    {kClient, Phase::kQueued,     lost,                  {},               Reason::kLinkFailed},
    {kClient, Phase::kProposed,   lost,                  {Step::kDecline}, Reason::kLinkFailed},
    {kClient, Phase::kProposed,   late,                  {Step::kDecline}, Reason::kNoAnswer},
    {kClient, Phase::kAnnouncing, late,                  {Step::kDecline}, Reason::kLinkFailed},
    {kServer, Phase::kQueued,     late_without_link,     {Step::kDecline}, Reason::kLinkFailed},
    {kServer, Phase::kAnnouncing, {.link_failed = true}, {Step::kDecline}, Reason::kLinkFailed},
    {kServer, Phase::kAccepted,   late,                  {Step::kRevoke},  Reason::kNoAnswer},
    {kServer, Phase::kConfirmed,  lost,                  {Step::kRevoke},  Reason::kLinkFailed},
  };
  // clang-format on
  for (const Row& row : rows) {
    SCOPED_TRACE(&row - rows.data());
    ClcExchange exchange = At(row.is_client, row.phase);
    EXPECT_EQ(Drive(exchange, row.facts), row.steps);
    EXPECT_EQ(exchange.phase(), row.steps == Steps{Step::kRevoke}
                                    ? Phase::kRevoked
                                    : Phase::kDone);
    EXPECT_EQ(exchange.failure(), row.failure);
    EXPECT_EQ(exchange.timed_out(), row.failure == Reason::kNoAnswer);
  }
}

TEST(ClcExchange, ClientsTimeRunsFromItsProposal) {
  ClcExchange client(kClient, kSizes, 0);
  EXPECT_EQ(Drive(client, {.now = kLate, .links = Links::kNoneActive}),
            Steps{});
  EXPECT_EQ(Drive(client, {.now = kLate}), Steps{Step::kPropose});
  EXPECT_EQ(client.deadline(kLate), 2 * kLate);
  EXPECT_EQ(Drive(client, {.now = 2 * kLate - 1}), Steps{});
}

TEST(ClcExchange, ServerWaitsBrieflyForASecondLink) {
  ClcExchange server(kServer, kSizes, 0);
  EXPECT_EQ(server.Next({.links = Links::kSomeActive}), Step::kNone);
  EXPECT_EQ(
      server.Next({.now = server.deadline(0), .links = Links::kSomeActive}),
      Step::kChooseLink);
  EXPECT_FALSE(server.first_contact());

  ClcExchange first(kServer, kSizes, 0);
  EXPECT_EQ(first.Next({.links = Links::kNoneYet}), Step::kChooseLink);
  EXPECT_TRUE(first.first_contact());
}

TEST(ClcExchange, PeersRingMayBeSmallerThanWantedButNotLarger) {
  ClcExchange client = At(kClient, Phase::kProposed);
  EXPECT_EQ(client.OnClc(Message(Type::kAccept, 2 * kSizes.wanted)),
            Verdict::kViolation);
  EXPECT_EQ(client.OnClc(Message(Type::kAccept, kSizes.wanted / 2)),
            Verdict::kTaken);
  EXPECT_EQ(client.sizes().wanted, kSizes.wanted / 2);
  EXPECT_EQ(client.sizes().largest, 0U);
  EXPECT_EQ(At(kClient, Phase::kLeased).sizes().largest, kSizes.largest);
}

TEST(ClcExchange, AdoptsOnlyReasonsThatHoldAtBothEnds) {
  for (const auto& [theirs, ours] :
       {std::pair{Reason::kRingBudget, Reason::kRingBudget},
        std::pair{Reason::kSocketOption, Reason::kPeerDeclined},
        std::pair{Reason::kPeerMisbehaved, Reason::kPeerDeclined},
        std::pair{Reason::kNone, Reason::kPeerDeclined}}) {
    ClcExchange client = At(kClient, Phase::kProposed);
    ASSERT_EQ(client.OnClc({.type = Type::kDecline, .reason = theirs}),
              Verdict::kTaken);
    EXPECT_EQ(client.failure(), ours);
  }
}

TEST(ClcExchange, ReleaseCountsOnlyOnceThereIsALease) {
  for (const auto& [phase, end] :
       {std::pair{Phase::kAnnouncing, Phase::kReleased},
        std::pair{Phase::kLeased, Phase::kDone}}) {
    ClcExchange client = At(kClient, phase);
    client.OnRelease();
    Drive(client, {.ring_confirmed = true});
    EXPECT_EQ(client.phase(), Phase::kLeased);
    client.OnLeaseFinished();
    EXPECT_EQ(Drive(client, {.may_release = true}), Steps{Step::kRelease});
    EXPECT_EQ(client.phase(), end);
  }
}

TEST(ClcExchange, WritesOffALateReleaseOnlyWhereThatIsSafe) {
  constexpr Nanos kDue = ClcExchange::kReleaseTime;
  ClcExchange client = At(kClient, Phase::kReleased);
  EXPECT_EQ(Drive(client, {.now = kDue - 1, .may_write_off = true}), Steps{});
  EXPECT_EQ(Drive(client, {.now = 100 * kDue}), Steps{});
  EXPECT_EQ(Drive(client, {.now = kDue, .may_write_off = true}),
            Steps{Step::kWriteOff});
}

TEST(ClcExchange, ClosedChannelEndsANegotiationButNotALease) {
  ClcExchange negotiating = At(kServer, Phase::kAccepted);
  negotiating.OnChannelClosed(Reason::kPeerGone);
  EXPECT_EQ(negotiating.phase(), Phase::kDone);
  EXPECT_EQ(negotiating.failure(), Reason::kPeerGone);

  ClcExchange leased = At(kServer, Phase::kLeased);
  leased.OnChannelClosed(Reason::kPeerGone);
  leased.OnLeaseFinished();
  EXPECT_EQ(Drive(leased, {}), Steps{});
  EXPECT_EQ(Drive(leased, {.may_release = true}), Steps{Step::kRelease});
  EXPECT_EQ(leased.phase(), Phase::kDone);
}

}  // namespace
}  // namespace smcsock
