#include "smc/progress/peer.h"

#include <gtest/gtest.h>

#include <memory>

#include "base/settings.h"
#include "smc/progress/test_peers.h"
#include "smc/protocol/cdc.h"
#include "smc/protocol/notice.h"
#include "smc/socket/hand_back.h"
#include "smc/state/publisher.h"

namespace smcsock {
namespace {

using State = Peer::State;

// The parameter says whether rings are mapped.
class PeerTest : public testing::TestWithParam<bool> {
 protected:
  Peer& client() { return *peers_.Get(peers_.client); }
  Peer& server() { return *peers_.Get(peers_.server); }
  std::shared_ptr<linkgroup::Link> FirstLink(const Peer& peer) {
    return peer.group().links().front().link;
  }
  void HandBack(TestSockets& sockets) {
    BeginHandBack(sockets.opener, Socket::Need::kEndNow, Reason::kRequested);
    peers_.Settle();
  }
  void Pass(Nanos time) {
    peers_.now += time;
    peers_.Turn();
  }

  TestSockets first_;
  TestSockets second_;
  TestPeers peers_{first_, GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Transports, PeerTest, testing::Bool());

TEST_P(PeerTest, ALaterUpgradeRegistersNothingAndTakesOneRoundTrip) {
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  ASSERT_EQ(peers_.Upgrade(second_), Reason::kNone);
  HandBack(first_);
  HandBack(second_);
  const uint64_t registered = state::header().ring_bytes;
  ASSERT_EQ(client().Propose(second_.End(true), peers_.now), Reason::kNone);
  peers_.Turn();
  TestPeers::Deliver(peers_.client, peers_.server);
  peers_.Turn();
  TestPeers::Deliver(peers_.server, peers_.client);
  peers_.Turn();
  EXPECT_TRUE(second_.opener.leased());
  peers_.Settle();
  EXPECT_TRUE(second_.leased());
  EXPECT_EQ(state::header().ring_bytes, registered);
}

TEST_P(PeerTest, UpgradesConnectionsOverOneGroup) {
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  ASSERT_EQ(peers_.Upgrade(second_), Reason::kNone);
  EXPECT_TRUE(first_.leased() && second_.leased());
  EXPECT_EQ(peers_.OutcomeOf(second_.acceptor), Reason::kNone);
  EXPECT_EQ(FirstLink(client())->mapped(), GetParam());
  EXPECT_EQ(client().group().active_links(), 2U);
  EXPECT_EQ(peers_.table.leases().places().size(), 4U);
}

TEST_P(PeerTest, GivesBackSparesAndThenTheGroup) {
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  const uint64_t one_connection = state::Get(state::header().ring_bytes);
  ASSERT_EQ(peers_.Upgrade(second_), Reason::kNone);
  HandBack(second_);
  EXPECT_EQ(client().exchanges().size(), 1U);
  EXPECT_GT(state::Get(state::header().ring_bytes), one_connection);
  Pass(2 * Peer::kLinger);
  EXPECT_EQ(state::Get(state::header().ring_bytes), one_connection);
  peers_.Settle();
  Pass(Peer::kLinger);
  EXPECT_EQ(peers_.Turn(), kNever);

  HandBack(first_);
  EXPECT_EQ(peers_.Turn(), peers_.now + Peer::kLinger);
  Pass(Peer::kLinger);
  peers_.Settle();
  EXPECT_EQ(peers_.Get(peers_.client), nullptr);
  EXPECT_EQ(peers_.Get(peers_.server), nullptr);
  EXPECT_EQ(state::Get(state::header().ring_bytes), 0U);
}

TEST_P(PeerTest, DeclinesASocketThatItCannotLease) {
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  Pin(second_.acceptor, Reason::kStdio, /*everywhere=*/false);
  EXPECT_EQ(peers_.Upgrade(second_), Reason::kPeerDeclined);
  EXPECT_EQ(peers_.OutcomeOf(second_.acceptor), Reason::kStdio);
  EXPECT_TRUE(first_.leased());
}

// The server has accepted a second connection, and is about to give up on it.
class LateConfirmTest : public PeerTest {
 protected:
  void SetUp() override {
    ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
    ASSERT_EQ(peers_.Upgrade(second_), Reason::kNone);
    HandBack(second_);
    ASSERT_EQ(client().Propose(second_.End(true), peers_.now), Reason::kNone);
    peers_.Turn();
    TestPeers::Deliver(peers_.client, peers_.server);
    peers_.Turn();
  }
  size_t RegisteredByServer() {
    server().FreeSpareRings(peers_.now);
    size_t bytes = 0;
    for (const auto& entry : server().group().links())
      bytes += entry.pool.bytes();
    return bytes;
  }
  // An adapter would fail the link for a write to a ring that has been freed.
  void Revoke() {
    const size_t before = RegisteredByServer();
    server().Maintain(peers_.now + ClcExchange::kNegotiationTime);
    EXPECT_EQ(RegisteredByServer(), before);
  }
  void ExpectOnlyTheFirstLease() {
    peers_.Settle();
    EXPECT_TRUE(first_.leased());
    EXPECT_FALSE(second_.opener.leased());
    for (const Peer* peer : {&client(), &server()}) {
      EXPECT_TRUE(peer->group().failed_links().empty());
      EXPECT_EQ(peer->exchanges().size(), 1U);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Transports, LateConfirmTest, testing::Bool());

TEST_P(LateConfirmTest, RingOutlastsTheLeaseThatTheClientHasBegun) {
  TestPeers::Deliver(peers_.server, peers_.client);
  peers_.Turn();
  ASSERT_TRUE(second_.opener.leased());
  Revoke();
  ExpectOnlyTheFirstLease();
}

TEST_P(LateConfirmTest, ClientWithoutALeaseLetsTheRingGo) {
  // Its new ring must be confirmed first, and the Decline comes before that.
  client().FreeSpareRings(peers_.now);
  Revoke();
  TestPeers::Deliver(peers_.server, peers_.client);
  peers_.Turn();
  ASSERT_EQ(peers_.OutcomeOf(second_.opener), Reason::kNoAnswer);
  ExpectOnlyTheFirstLease();
}

// The server has the client's Release, but not the last message before it on
// the link. On an adapter, the writes before that may not have landed.
class EarlyReleaseTest : public PeerTest {
 protected:
  void SetUp() override {
    ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
    ASSERT_EQ(peers_.Upgrade(second_), Reason::kNone);
    // The client sends no Release while anyone holds its lease.
    auto held = second_.opener.ShareLease();
    HandBack(second_);
    ASSERT_EQ(server().exchanges().size(), 2U);

    SecondLink(server()).WithholdCompletionsForTest(true);
    wr::Message cdc = Cdc{}.Encode();
    ASSERT_TRUE(SecondLink(client()).Send({}, cdc));
    held.reset();
    Pass(100 * kMillisecond);
    peers_.Settle();
    ASSERT_EQ(server().exchanges().size(), 1U);
  }
  static linkgroup::Link& SecondLink(const Peer& peer) {
    return *peer.group().links().back().link;
  }
  bool NextProposalTakesANewRing() {
    const uint64_t registered = state::header().ring_bytes;
    EXPECT_EQ(client().Propose(second_.End(true), peers_.now), Reason::kNone);
    peers_.Turn();
    TestPeers::Deliver(peers_.client, peers_.server);
    peers_.Turn();
    return state::header().ring_bytes > registered;
  }
};

INSTANTIATE_TEST_SUITE_P(Rdma, EarlyReleaseTest, testing::Values(false));

TEST_P(EarlyReleaseTest, RingIsNotReusedBeforeTheMessageHasCome) {
  EXPECT_TRUE(NextProposalTakesANewRing());
}

TEST_P(EarlyReleaseTest, RingIsReusedOnceItHas) {
  SecondLink(server()).WithholdCompletionsForTest(false);
  EXPECT_FALSE(NextProposalTakesANewRing());
}

TEST_P(PeerTest, ClosesOnAnyFirstMessageButHello) {
  peers_.server.channel.inbox.push_back(
      Notice{.type = Notice::Type::kRelease}.Encode());
  peers_.Turn();
  EXPECT_TRUE(peers_.server.channel.closed);
}

TEST_P(PeerTest, BothEndsLearnOfAnotherVersion) {
  const Notice hello{.type = Notice::Type::kHello,
                     .version = kProtocolVersion + 1};
  peers_.client.channel.inbox.push_back(hello.Encode());
  peers_.server.channel.inbox.push_back(hello.Encode());
  peers_.Turn();
  EXPECT_EQ(peers_.OutcomeOf(first_.opener), Reason::kPeerVersion);
  EXPECT_EQ(peers_.OutcomeOf(first_.acceptor), Reason::kPeerVersion);
  // Each has named its own version, and has said nothing else.
  EXPECT_EQ(peers_.client.channel.sent.size(), 1U);
  EXPECT_EQ(peers_.server.channel.sent.size(), 1U);
  EXPECT_TRUE(peers_.table.empty());
}

TEST_P(PeerTest, ClientThatReadsHelloAndHangsUpIsOfAnotherVersion) {
  peers_.server.channel.ended = true;
  peers_.server.channel.peer_read_everything = true;
  peers_.Turn();
  EXPECT_EQ(peers_.OutcomeOf(first_.acceptor), Reason::kPeerVersion);
}

TEST_P(PeerTest, ClientThatNeverReadHelloMayBeOfAnyVersion) {
  peers_.server.channel.ended = true;
  peers_.Turn();
  EXPECT_EQ(peers_.Get(peers_.server), nullptr);
  EXPECT_EQ(peers_.OutcomeOf(first_.acceptor), std::nullopt);
}

TEST_P(PeerTest, StoppedPeerIsNotTakenForABadOne) {
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  peers_.client.channel.full = true;
  // Hours pass, in which the opener proposes whenever that has a chance.
  for (int i = 0; i < 5000; ++i) {
    if (client().Responsive(peers_.now, kSecond)) {
      ASSERT_EQ(client().Propose(second_.End(true), peers_.now), Reason::kNone);
      peers_.Turn();
    }
    Pass(ClcExchange::kNegotiationTime);
    ASSERT_FALSE(peers_.client.channel.closed);
  }
  EXPECT_EQ(peers_.OutcomeOf(second_.opener), Reason::kNoAnswer);

  peers_.client.channel.full = false;
  Pass(ClcExchange::kNegotiationTime);
  peers_.Settle();
  EXPECT_TRUE(client().Responsive(peers_.now, kSecond));
  EXPECT_EQ(peers_.Upgrade(second_), Reason::kNone);
  EXPECT_TRUE(first_.leased());
}

TEST_P(PeerTest, ClosesASilentChannelWhoseLinkWorks) {
  peers_.client.channel.can_fall_silent = true;
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  Pass(10 * SilenceDetector::kInterval);
  EXPECT_FALSE(peers_.client.channel.closed);
  EXPECT_LE(peers_.Turn(), peers_.now + SilenceDetector::kInterval);
  peers_.client.channel.silent = true;
  Pass(SilenceDetector::kInterval);
  EXPECT_FALSE(client().Responsive(peers_.now, kSecond));
  Pass(SilenceDetector::kInterval);
  EXPECT_TRUE(peers_.client.channel.closed);
}

TEST_P(PeerTest, KeepsASilentChannelThroughAnOutage) {
  peers_.client.channel.can_fall_silent = true;
  ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
  peers_.client.channel.silent = true;
  client().FailLinks();
  for (int i = 0; i < 4; ++i) Pass(SilenceDetector::kInterval);
  EXPECT_FALSE(peers_.client.channel.closed);
}

// The channel is lost while a write of the client's has yet to complete.
class LostChannelTest : public PeerTest {
 protected:
  void SetUp() override {
    ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone);
    link_ = FirstLink(client());
    link_->WithholdCompletionsForTest(true);
    peers_.client.channel.ended = true;
    peers_.Turn();
    ASSERT_NE(peers_.Get(peers_.client), nullptr);
  }

  std::shared_ptr<linkgroup::Link> link_;
};

INSTANTIATE_TEST_SUITE_P(Rdma, LostChannelTest, testing::Values(false));

TEST_P(LostChannelTest, LinkLastsUntilTheWritesHaveLanded) {
  Pass(Peer::kDrainTime / 2);
  EXPECT_EQ(client().state(), State::kDraining);
  EXPECT_TRUE(link_->active());
  link_->WithholdCompletionsForTest(false);
  peers_.server.channel.ended = true;
  peers_.Settle();
  Pass(Peer::kDrainTime / 4);
  peers_.Settle();
  EXPECT_TRUE(peers_.table.empty());
  EXPECT_TRUE(link_->failed());
}

TEST_P(LostChannelTest, LinkDoesNotLastForEver) {
  Pass(Peer::kDrainTime);
  EXPECT_TRUE(link_->failed());
}

}  // namespace
}  // namespace smcsock
