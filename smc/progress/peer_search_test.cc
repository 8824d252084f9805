// Searches, run by a control plane that has no thread.

#include "smc/progress/peer_search.h"

#include <gtest/gtest.h>

#include <array>
#include <list>
#include <span>

#include "base/settings.h"
#include "smc/progress/control_plane.h"
#include "smc/progress/test_peers.h"
#include "smc/protocol/notice.h"
#include "smc/rendezvous/local.h"
#include "smc/socket/hand_back.h"

namespace smcsock {
namespace {

// A strategy that applies everywhere, and never gets as far as an attempt.
Strategy Failing() {
  Strategy strategy = local::kStrategy;
  strategy.offer = [](const ConnectionEnd&) {
    return Started{.reason = Reason::kNoKey};
  };
  strategy.exclusive = false;
  return strategy;
}

class PeerSearchTest : public testing::Test {
 protected:
  void Request(TestSockets& sockets, bool is_opener,
               std::span<const Strategy* const> strategies = AllStrategies()) {
    const Candidate candidate = sockets.End(is_opener);
    ASSERT_TRUE(candidate.socket.socket->trigger().Begin());
    plane_.Add({candidate, {strategies, candidate.end}}, now_);
  }
  // Every message is ready as soon as it is sent, so a few turns are enough.
  void Pass(Nanos time) {
    now_ += time;
    Mutex mutex{LockRank::kControlPlane};
    const Lock lock(mutex);
    for (int turn = 0; turn < 50; ++turn) {
      plane_.ServeMailbox(now_);
      plane_.Maintain(now_);
      plane_.Wait(0, mutex);
    }
  }
  // Plays the acceptor's probe, and returns its channel if there was an offer.
  std::optional<FoundPeer> Probe(TestSockets& sockets) {
    return local::kStrategy.probe(sockets.End(false).end).found;
  }

  const TestDeferral deferral_;
  Nanos now_ = Now();
  TestSockets sockets_;
  std::list<TestSockets> more_sockets_;
  ControlPlane plane_;
  const TestMailbox mailbox_{plane_.reactor()};
};

TEST_F(PeerSearchTest, AcceptorProbesUntilTheOfferIsThere) {
  Request(sockets_, false);
  Pass(kMillisecond);
  Request(sockets_, true);
  Pass(kMillisecond);
  EXPECT_TRUE(sockets_.leased());
}

TEST_F(PeerSearchTest, OpenerTriesTheKnownPeerWithoutAnOffer) {
  Request(sockets_, true);
  Request(sockets_, false);
  Pass(kMillisecond);
  ASSERT_TRUE(sockets_.leased());
  BeginHandBack(sockets_.opener, Socket::Need::kEndNow, Reason::kRequested);
  Pass(0);
  ASSERT_FALSE(sockets_.opener.leased());
  const Strategy failing = Failing();
  Request(sockets_, true, std::array{&failing});
  Pass(0);
  EXPECT_TRUE(sockets_.leased());
}

TEST_F(PeerSearchTest, UnansweredOfferEndsAndLeavesNothing) {
  Request(sockets_, true);
  EXPECT_EQ(plane_.Maintain(now_), now_ + local::kStrategy.attempt_time);
  Pass(local::kStrategy.attempt_time);
  EXPECT_TRUE(plane_.idle());
  EXPECT_EQ(sockets_.opener.reason(), Reason::kNoAnswer);
  EXPECT_EQ(sockets_.opener.trigger().failures(), 1U);
  EXPECT_FALSE(Probe(sockets_));
}

TEST_F(PeerSearchTest, FallsThroughToTheNextStrategy) {
  const Strategy failing = Failing();
  Strategy irrelevant = failing;
  irrelevant.applies = [](const ConnectionEnd&) { return false; };
  irrelevant.exclusive = true;
  const std::array<const Strategy*, 3> list{&failing, &irrelevant,
                                            &local::kStrategy};
  Request(sockets_, true, list);
  EXPECT_TRUE(Probe(sockets_));
}

TEST_F(PeerSearchTest, StopsAtAnExclusiveStrategy) {
  Strategy failing = Failing();
  failing.exclusive = true;
  Request(sockets_, true,
          std::array<const Strategy*, 2>{&failing, &local::kStrategy});
  EXPECT_TRUE(plane_.idle());
  EXPECT_EQ(sockets_.opener.reason(), Reason::kNoKey);
}

TEST_F(PeerSearchTest, LeavesAPeerOfAnotherVersionAlone) {
  Request(sockets_, true);
  const std::optional<FoundPeer> acceptor = Probe(sockets_);
  ASSERT_TRUE(acceptor);
  const Notice hello{.type = Notice::Type::kHello,
                     .version = kProtocolVersion + 1};
  ASSERT_EQ(acceptor->channel->Send(hello.Encode().bytes(), -1),
            linkgroup::ControlChannel::Result::kDone);
  Pass(0);
  EXPECT_TRUE(plane_.idle());
  EXPECT_EQ(sockets_.opener.reason(), Reason::kPeerVersion);
  sockets_.opener.trigger().Urge();
  EXPECT_FALSE(sockets_.opener.trigger().Due(now_ + 30 * kSecond));
}

TEST_F(PeerSearchTest, BoundsOffersAndEvictsThoseOfClosedSockets) {
  do {
    ASSERT_LT(more_sockets_.size(), 100U);
    Request(more_sockets_.emplace_back(), true);
  } while (more_sockets_.back().opener.reason() == Reason::kNoAnswer);
  EXPECT_EQ(more_sockets_.back().opener.reason(), Reason::kNegotiating);
  more_sockets_.front().opener.Retire();
  Request(sockets_, true);
  EXPECT_TRUE(Probe(sockets_));
  EXPECT_FALSE(Probe(more_sockets_.front()));
}

}  // namespace
}  // namespace smcsock
