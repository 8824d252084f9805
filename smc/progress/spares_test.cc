// Spare leases, between two peers in one thread.

#include <gtest/gtest.h>

#include "smc/progress/spare_supply.h"
#include "smc/progress/test_peers.h"
#include "smc/protocol/notice.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"

namespace smcsock {
namespace {

class SparesTest : public testing::Test {
 protected:
  void SetUp() override {
    peers_.Settle();
    ASSERT_TRUE(Offer(first_));
    peers_.Settle();
  }
  Peer& client() { return *peers_.Get(peers_.client); }
  Peer& server() { return *peers_.Get(peers_.server); }
  bool Offer(TestSockets& sockets) {
    return peers_.table.Offer(sockets.End(true), &client(), peers_.now);
  }
  // What the application's threads do as they pass.
  bool Bind(TestSockets& sockets) {
    const bool bound = peers_.table.Answer(sockets.End(false), peers_.now);
    peers_.table.ReceiveShared(peers_.now);
    Advance(sockets.acceptor);
    Advance(sockets.opener);
    return bound;
  }
  size_t messages() const {
    return peers_.client.channel.sent.size() +
           peers_.server.channel.sent.size();
  }

  TestSockets first_;
  TestSockets second_;
  TestPeers peers_{first_, /*mapped=*/true};
};

TEST_F(SparesTest, BeginAndEndWithoutAWordOnTheChannel) {
  ASSERT_TRUE(Bind(first_));
  ASSERT_TRUE(first_.leased());
  EXPECT_TRUE(first_.opener.ShareLease()->steady());
  EXPECT_TRUE(first_.acceptor.ShareLease()->steady());
  BeginHandBack(first_.opener, Socket::Need::kDiscard, Reason::kShutdown);
  Advance(first_.acceptor);
  EXPECT_FALSE(first_.opener.leased() || first_.acceptor.leased());
  EXPECT_EQ(first_.acceptor.reason(), Reason::kShutdown);
  EXPECT_EQ(messages(), 0U);
}

TEST_F(SparesTest, AReaderThatMustLeaveTellsThePeersThread) {
  ASSERT_TRUE(Bind(first_));
  {
    const Socket::Locked locked(first_.acceptor);
    ASSERT_TRUE(first_.acceptor.lease()->Commit(1));
  }
  BeginHandBack(first_.opener, Socket::Need::kEndNow, Reason::kExec);
  EXPECT_EQ(peers_.client.channel.sent.size(), 1U);
  peers_.Settle();
  EXPECT_FALSE(first_.acceptor.leased());
}

TEST_F(SparesTest, ServeOnlyWhatHasBeenOffered) {
  EXPECT_FALSE(Bind(second_));
  ASSERT_TRUE(Offer(second_));
  EXPECT_TRUE(Bind(second_));
}

TEST_F(SparesTest, AnUnreadBindDoesNotPassToTheNextConnectionFromThatPort) {
  ASSERT_TRUE(peers_.table.Answer(first_.End(false), peers_.now));
  Candidate next = second_.End(true);
  next.end.tuple = first_.End(true).end.tuple;
  ASSERT_TRUE(peers_.table.Offer(next, &client(), peers_.now));
  peers_.table.ReceiveShared(peers_.now);
  EXPECT_FALSE(second_.opener.leased());
}

TEST_F(SparesTest, TheServerChecksWhoOwnsTheOtherEnd) {
  peers_.server.channel.proof = Reason::kPeerUid;
  EXPECT_FALSE(Bind(first_));
  EXPECT_FALSE(first_.opener.leased() || first_.acceptor.leased());
}

TEST_F(SparesTest, TheClientChecksTooAndTheServersLeaseEnds) {
  peers_.client.channel.proof = Reason::kPeerUid;
  EXPECT_TRUE(Bind(first_));
  EXPECT_FALSE(first_.opener.leased());
  peers_.Settle();
  EXPECT_FALSE(first_.opener.leased() || first_.acceptor.leased());
}

TEST_F(SparesTest, AClientCannotBind) {
  peers_.server.channel.inbox.push_back(Notice{
      .type = Notice::Type::kBind, .id = 1, .tuple = first_.End(true).end.tuple}
                                            .Encode());
  peers_.Turn();
  EXPECT_FALSE(first_.acceptor.leased());
  EXPECT_TRUE(peers_.server.channel.closed);
}

TEST_F(SparesTest, AServerHoldsOnlySoMany) {
  for (uint64_t id = 100; id < 200; ++id) {
    peers_.server.channel.inbox.push_back(Notice{.type = Notice::Type::kClc,
                                                 .id = id,
                                                 .wanted_size = 16 << 10,
                                                 .mapped = true}
                                              .Encode());
  }
  peers_.Turn();
  peers_.Turn();
  EXPECT_EQ(server().exchanges().size(), SpareSupply::kMost);
}

TEST_F(SparesTest, GoWhenUnusedThoughALeaseStays) {
  ASSERT_TRUE(Bind(first_));
  peers_.Settle();
  EXPECT_GT(client().exchanges().size(), 1U);
  peers_.now += Peer::kLinger;
  peers_.Settle();
  EXPECT_EQ(client().exchanges().size(), 1U);
  EXPECT_EQ(server().exchanges().size(), 1U);
  EXPECT_TRUE(first_.leased());
}

TEST_F(SparesTest, DoNotKeepTheirGroup) {
  peers_.now += Peer::kLinger;
  peers_.Settle();
  EXPECT_TRUE(peers_.client.channel.closed);
}

}  // namespace
}  // namespace smcsock
