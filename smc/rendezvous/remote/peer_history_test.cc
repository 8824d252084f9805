#include "smc/rendezvous/remote/peer_history.h"

#include <gtest/gtest.h>

namespace smcsock::remote {
namespace {

constexpr Endpoint kPeer = {{1}, 1000};
constexpr Endpoint kOtherPort = {{1}, 2000};
constexpr Endpoint kOtherHost = {{2}, 1000};

class PeerHistoryTest : public ::testing::Test {
 protected:
  void Note(Setback setback, const Endpoint& peer = kPeer) {
    history_.NoteSetback(peer, setback, Reason::kNoAnswer, now_);
  }
  bool Paused(const Endpoint& peer = kPeer) const {
    return history_.Obstacle(peer, now_) != Reason::kNone;
  }
  // Returns how many seconds that took.
  int WaitOut() {
    int seconds = 0;
    for (; Paused(); now_ += kSecond) ++seconds;
    return seconds;
  }

  PeerHistory history_;
  Nanos now_ = kSecond;
};

TEST_F(PeerHistoryTest, SilentHostIsLeftAloneForLongerEachTime) {
  for (const int seconds : {4, 8, 16, 32, 64, 128, 256, 512, 600, 600}) {
    Note(Setback::kUnreachable);
    EXPECT_TRUE(Paused(kOtherPort));
    EXPECT_FALSE(Paused(kOtherHost));
    EXPECT_EQ(WaitOut(), seconds);
  }
}

TEST_F(PeerHistoryTest, HostThatWasMetIsSoonTriedAgain) {
  history_.NoteSuccess(kPeer, now_);
  for (int i = 0; i < 16; ++i) {
    Note(Setback::kUnreachable);
    EXPECT_EQ(WaitOut(), 4);
  }
  Note(Setback::kUnreachable);
  EXPECT_EQ(WaitOut(), 8);
}

TEST_F(PeerHistoryTest, AnyAnswerStartsThePausesAfresh) {
  for (int i = 0; i < 5; ++i, WaitOut()) Note(Setback::kUnreachable);
  Note(Setback::kNotOffered);
  Note(Setback::kUnreachable);
  EXPECT_EQ(WaitOut(), 4);
}

TEST_F(PeerHistoryTest, AttemptsThatFailTogetherCountOnce) {
  for (int i = 0; i < 10; ++i) Note(Setback::kUnreachable);
  EXPECT_EQ(WaitOut(), 4);
}

TEST_F(PeerHistoryTest, PlainProcessPausesItsHostRarelyAndBriefly) {
  for (const int seconds : {1, 2, 4, 8, 16, 16}) {
    int probes = 0;
    for (; !Paused(); ++probes) Note(Setback::kNotOffered);
    EXPECT_EQ(probes, 64);
    EXPECT_EQ(WaitOut(), seconds);
  }
}

TEST_F(PeerHistoryTest, UnansweredOfferConcernsOnePort) {
  Note(Setback::kNotProbed);
  EXPECT_TRUE(Paused());
  EXPECT_FALSE(Paused(kOtherPort));
}

TEST_F(PeerHistoryTest, KeepsTheReasonUntilASuccess) {
  history_.NoteSetback(kPeer, Setback::kRefused, Reason::kKeyMismatch, now_);
  EXPECT_EQ(history_.Obstacle(kPeer, now_), Reason::kKeyMismatch);
  history_.NoteSuccess(kOtherPort, now_);
  EXPECT_FALSE(Paused());
}

TEST_F(PeerHistoryTest, ARendezvousDoesNotExcuseBadLinks) {
  for (const int seconds : {60, 120, 240}) {
    history_.NoteSuccess(kPeer, now_);
    Note(Setback::kLossy);
    EXPECT_EQ(WaitOut(), seconds);
  }
  now_ += 3600 * kSecond;
  Note(Setback::kLossy);
  EXPECT_EQ(WaitOut(), 60);
}

TEST_F(PeerHistoryTest, SilenceDoesNotHideAnEarlierFinding) {
  history_.NoteSetback(kPeer, Setback::kNotProbed, Reason::kControlBlocked,
                       now_);
  WaitOut();
  Note(Setback::kNotProbed);
  EXPECT_EQ(history_.Obstacle(kPeer, now_), Reason::kControlBlocked);
  EXPECT_EQ(history_.LastFinding(kOtherPort, now_), Reason::kNone);
}

TEST_F(PeerHistoryTest, CrowdDoesNotPushOutALongPause) {
  Note(Setback::kUnreachable);
  for (uint16_t port = 1; port < 1000; ++port) {
    Note(Setback::kNotProbed, {kOtherHost.address, port});
  }
  EXPECT_TRUE(Paused());
}

}  // namespace
}  // namespace smcsock::remote
