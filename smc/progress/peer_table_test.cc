#include "smc/progress/peer_table.h"

#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "base/settings.h"
#include "smc/progress/ring_budget.h"
#include "smc/progress/test_peers.h"
#include "smc/protocol/notice.h"
#include "smc/socket/hand_back.h"

namespace smcsock {
namespace {

class PeerTableTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(peers_.Upgrade(first_), Reason::kNone); }

  // Adds a client whose server gives this name in its Hello.
  Peer& AddClient(TestChannelEnd& channel, uint64_t process_id,
                  uint64_t principal = 0) {
    FoundPeer found = channel.Find();
    found.traits.principal = principal;
    Peer& peer = table_.Add(std::move(found), second_.End(true), peers_.now);
    channel.inbox.push_back(
        Notice{.type = Notice::Type::kHello, .id = process_id}.Encode());
    peer.Receive(peers_.now);
    return peer;
  }

  TestSockets first_;
  TestSockets second_;
  std::array<TestChannelEnd, 4> channels_;
  TestPeers peers_{first_, /*mapped=*/true};
  PeerTable& table_ = peers_.table;
};

TEST_F(PeerTableTest, GuessesEachPeerThatHasServedTheAddressOnce) {
  const Endpoint served = first_.End(true).end.there();
  EXPECT_EQ(table_.Guess(served, {}, peers_.now), peers_.Get(peers_.client));
  EXPECT_EQ(table_.Guess(served, std::array{peers_.client.id}, peers_.now),
            nullptr);
  EXPECT_EQ(table_.Guess(second_.End(true).end.there(), {}, peers_.now),
            nullptr);
}

TEST_F(PeerTableTest, MergesOnlyChannelsToOneProcessOfOnePrincipal) {
  Peer& oldest = AddClient(channels_[0], 7);
  Peer& other_process = AddClient(channels_[1], 8);
  Peer& impostor = AddClient(channels_[2], 7, /*principal=*/1);
  Peer& again = AddClient(channels_[3], 7);
  EXPECT_EQ(&table_.Merge(other_process, peers_.now), &other_process);
  EXPECT_EQ(&table_.Merge(impostor, peers_.now), &impostor);
  EXPECT_EQ(&table_.Merge(again, peers_.now), &oldest);
  EXPECT_TRUE(channels_[3].closed);
  EXPECT_FALSE(channels_[0].closed);
}

TEST_F(PeerTableTest, OneSocketFindsFewPeers) {
  for (TestChannelEnd& channel : channels_) {
    EXPECT_EQ(table_.Obstacle(second_.End(true)), Reason::kNone);
    AddClient(channel, 7);
  }
  EXPECT_EQ(table_.Obstacle(second_.End(true)), Reason::kNegotiating);
  EXPECT_EQ(table_.Obstacle(first_.End(true)), Reason::kNone);
}

TEST_F(PeerTableTest, FindsALeaseByItsIdUntilItIsReleased) {
  const LeaseId id = table_.leases().places().begin()->first;
  const auto is_it = [id](LeaseHandle& lease) { return lease.id() == id; };
  EXPECT_TRUE(table_.WithLease(id, is_it));
  BeginHandBack(first_.opener, Socket::Need::kEndNow, Reason::kRequested);
  peers_.Settle();
  EXPECT_FALSE(table_.WithLease(id, is_it));
}

TEST_F(PeerTableTest, ReportsAShortageOfRings) {
  linkgroup::RingBudget& budget = CurrentRingBudget(peers_.now);
  budget.limit = budget.used;
  EXPECT_EQ(peers_.Upgrade(second_), Reason::kRingBudget);
  EXPECT_TRUE(peers_.was_short_of_rings);
}

TEST_F(PeerTableTest, FreesSparesForAnExchangeThatLacksMemory) {
  linkgroup::RingBudget& budget = CurrentRingBudget(peers_.now);
  // A ring with room to grow could be reused at any size.
  budget.limit = linkgroup::kGrownRingSize;
  MutableSettingsForTest().ring_size = 4 * kMinRingSize;
  ASSERT_EQ(peers_.Upgrade(second_), Reason::kNone);
  BeginHandBack(second_.opener, Socket::Need::kEndNow, Reason::kRequested);
  peers_.Settle();
  // Those spares use up the budget, and are too large to be reused.
  MutableSettingsForTest().ring_size = 0;
  budget.limit = budget.used;
  EXPECT_EQ(peers_.Upgrade(second_), Reason::kNone);
  EXPECT_TRUE(peers_.was_short_of_rings);
}

}  // namespace
}  // namespace smcsock
