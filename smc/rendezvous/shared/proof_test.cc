#include "smc/rendezvous/shared/proof.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

namespace smcsock::shared {
namespace {

constexpr syn::Fields kSyn{0x12345678, 3, 5, true};
constexpr FileId kFile{7, 9};
constexpr FourTuple kTuple{.opener = {.port = 1}, .acceptor = {.port = 2}};

Identity NewIdentity() { return Identity::Create().value_or(Identity{}); }

struct Trial {
  // Returns the principal, if both ends are convinced. Otherwise neither is.
  std::optional<uint64_t> Run() {
    AcceptorProof accepting;
    OpenerProof opening;
    const Greeting greeting =
        accepting.Greet(acceptor, kSyn, kFile).value_or(Greeting{});
    answer = opening.Reply(opener, estimate, file, greeting).value_or(Answer{});
    const auto there = accepting.Check(acceptor, answer, kTuple, verdict);
    const auto here = opening.Check(verdict);
    EXPECT_EQ(here.has_value(), there.has_value());
    if (!here || !there) return std::nullopt;
    EXPECT_EQ(here->name, kTuple);
    EXPECT_EQ(here->principal, there->principal);
    return here->principal;
  }

  Identity opener = NewIdentity();
  Identity acceptor = NewIdentity();
  syn::Fields estimate = kSyn;
  FileId file = kFile;
  Answer answer{};
  Verdict verdict{};
};

TEST(Proof, CorrectsAnEstimateAcrossTheWrap) {
  for (const int sign : {-1, 0, 1}) {
    Trial trial;
    trial.estimate.label = (kSyn.label + 7 * sign) & 0xffff;
    trial.estimate.timestamp += 127 * sign;
    EXPECT_TRUE(trial.Run()) << sign;
  }
}

TEST(Proof, NeedsEveryPartOfThePassword) {
  EXPECT_FALSE((Trial{.estimate = {0x12345679, 3, 5, true}}).Run());
  EXPECT_FALSE((Trial{.estimate = {0x12345678, 3 + 16, 5, true}}).Run());
  EXPECT_FALSE((Trial{.estimate = {0x12345678, 3, 5 + 256, true}}).Run());
  EXPECT_FALSE((Trial{.file = {7, 10}}).Run());
  EXPECT_FALSE((Trial{.file = {8, 9}}).Run());
}

TEST(Proof, PrincipalBelongsToOnePair) {
  Trial trial;
  const std::optional<uint64_t> first = trial.Run();
  EXPECT_EQ(trial.Run(), first);
  trial.acceptor = NewIdentity();
  EXPECT_NE(trial.Run(), first);
}

// Its link group would otherwise be given the other process's connections.
TEST(Proof, TrueEndCannotBorrowAnIdentity) {
  for (Identity Trial::* end : {&Trial::opener, &Trial::acceptor}) {
    Trial trial;
    (trial.*end).point = NewIdentity().point;
    EXPECT_FALSE(trial.Run());
  }
}

TEST(Proof, RefusesReplayAndReflection) {
  Trial old;
  ASSERT_TRUE(old.Run());
  AcceptorProof accepting;
  OpenerProof opening;
  EXPECT_FALSE(opening.Check(Verdict{}));
  const Greeting greeting =
      accepting.Greet(old.acceptor, kSyn, kFile).value_or(Greeting{});
  Verdict verdict{};
  EXPECT_FALSE(accepting.Check(old.acceptor, old.answer, kTuple, verdict));
  const Answer answer =
      opening.Reply(old.opener, kSyn, kFile, greeting).value_or(Answer{});
  EXPECT_FALSE(opening.Check(old.verdict));
  std::ranges::copy(Bytes(answer).last(sizeof(Block)), verdict.begin());
  EXPECT_FALSE(opening.Check(verdict));
}

// The neutral element would make the key the same for every password.
TEST(Proof, RefusesTheNeutralElementAndWrongSizes) {
  const Identity self = NewIdentity();
  const Greeting good =
      AcceptorProof().Greet(self, kSyn, kFile).value_or(Greeting{});
  EXPECT_TRUE(OpenerProof().Reply(self, kSyn, kFile, good));
  EXPECT_FALSE(OpenerProof().Reply(self, kSyn, kFile, Bytes(good).first(66)));
  Greeting neutral = good;
  std::fill_n(&neutral[3], sizeof(Block), std::byte{});
  EXPECT_FALSE(OpenerProof().Reply(self, kSyn, kFile, neutral));
}

}  // namespace
}  // namespace smcsock::shared
