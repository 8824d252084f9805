#include "linkgroup/link_group.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/settings.h"
#include "linkgroup/test_groups.h"

namespace smcsock::linkgroup {
namespace {

using wr::QpState;

constexpr Ring::Use kReceive = Ring::Use::kReceive;

QpState StateOf(Link& link) { return link.Inspect().attr.state; }

TEST(FirstContactTest, ClientStaysInRtrUntilConfirmLink) {
  TestGroups groups(/*mapped=*/true);
  Link& client = groups.client.link();
  Link& server = groups.server.link();
  EXPECT_EQ(StateOf(client), QpState::kInit);
  groups.Connect();
  EXPECT_EQ(StateOf(client), QpState::kRtr);
  EXPECT_EQ(StateOf(server), QpState::kRts);
  EXPECT_EQ(groups.client.group.Pick(), nullptr);

  groups.Deliver(groups.server, groups.client);
  EXPECT_EQ(StateOf(client), QpState::kRts);
  EXPECT_TRUE(client.active());
  EXPECT_FALSE(server.active());
  groups.Deliver(groups.client, groups.server);
  EXPECT_TRUE(server.active());

  EXPECT_EQ(client.Inspect().attr.dest_qpn, server.Inspect().local.qpn);
  EXPECT_EQ(server.Inspect().attr.rq_psn, client.Inspect().local.psn);
}

TEST(FirstContactTest, SmallerMtuWins) {
  using enum wr::Mtu;
  for (const auto& [client, server] :
       {std::pair(k1024, k4096), {k2048, k1024}}) {
    TestGroups groups(/*mapped=*/true, client, server);
    groups.Connect();
    groups.Settle();
    EXPECT_TRUE(groups.server.link().active());
    EXPECT_EQ(groups.client.link().Inspect().attr.path_mtu, k1024);
    EXPECT_EQ(groups.server.link().Inspect().attr.path_mtu, k1024);
  }
}

TEST(FirstContactTest, UnconfirmedLinkTimesOut) {
  TestGroups groups(/*mapped=*/true);
  groups.Connect();
  const Nanos due = groups.client.group.Maintain(groups.now);
  EXPECT_FALSE(groups.client.group.defunct());
  groups.client.group.Maintain(due);
  EXPECT_TRUE(groups.client.group.defunct());
}

struct Listener final : Subscriber {
  void OnCdc(Bytes /*message*/) override { ++cdcs; }
  void OnScan() override { ++scans; }
  int cdcs = 0;
  int scans = 0;
};

class LinkGroupTest : public testing::Test, protected TestGroups {
 protected:
  LinkGroupTest() : TestGroups(/*mapped=*/true) {
    Connect();
    Settle();
  }
  // The first connection prompts the server to add one.
  void AddSecondLink() {
    ASSERT_TRUE(server.link().Subscribe(&listener_));
    Settle();
    ASSERT_EQ(ActiveLinks(client), 2);
    ASSERT_EQ(ActiveLinks(server), 2);
  }
  static int64_t ActiveLinks(TestGroup& end) {
    return std::ranges::count_if(end.group.links(), [](const auto& entry) {
      return entry.link->active();
    });
  }
  void SendCdc(Token token) {
    wr::Message cdc{};
    PutField<1>(cdc, 0, kCdcType);
    PutField<4>(cdc, kCdcTokenOffset, token);
    client.link().Send({}, cdc, false,
                       [] { return std::span<const wr::RdmaWrite>(); });
    server.link().PollLocking();
  }

  Listener listener_;
};

TEST_F(LinkGroupTest, SecondLinkTakesTheNextConnection) {
  EXPECT_EQ(ActiveLinks(server), 1);
  ASSERT_NO_FATAL_FAILURE(AddSecondLink());
  ASSERT_TRUE(
      server.group.AcquireRing(server.first(), kMinRingSize, kReceive).ring);
  EXPECT_EQ(server.group.Pick()->link->number(), 2);
}

TEST_F(LinkGroupTest, LostLinkIsDeletedAtBothEndsAndReplaced) {
  ASSERT_NO_FATAL_FAILURE(AddSecondLink());
  client.group.Find(2)->link->Fail();
  Settle();
  EXPECT_EQ(client.group.Find(2), nullptr);
  EXPECT_EQ(server.group.Find(2), nullptr);
  EXPECT_EQ(ActiveLinks(server), 1);
  now += 2 * kSecond;
  Settle();
  EXPECT_EQ(ActiveLinks(client), 2);
}

TEST_F(LinkGroupTest, LosingTheLastLinkEndsTheGroup) {
  client.link().Fail();
  Settle();
  EXPECT_TRUE(client.group.defunct());
  EXPECT_TRUE(server.group.defunct());
}

TEST_F(LinkGroupTest, LeavingDeletesAllLinks) {
  ASSERT_NO_FATAL_FAILURE(AddSecondLink());
  const int scans = listener_.scans;
  client.group.Leave();
  Settle();
  EXPECT_TRUE(client.group.defunct());
  EXPECT_TRUE(server.group.defunct());
  EXPECT_GT(listener_.scans, scans);
}

TEST_F(LinkGroupTest, TestLinkIsEchoed) {
  client.group.Test(client.first());
  EXPECT_TRUE(client.first().testing);
  Settle();
  EXPECT_FALSE(client.first().testing);
  EXPECT_TRUE(client.link().active());
}

TEST_F(LinkGroupTest, TestLinkFindsADeadLink) {
  server.link().Fail();
  client.group.Test(client.first());
  client.group.Maintain(now);
  EXPECT_TRUE(client.group.defunct());
}

TEST_F(LinkGroupTest, RkeysAreConfirmedAndDeleted) {
  auto ring =
      client.group.AcquireRing(client.first(), kMinRingSize, kReceive).ring;
  const wr::Rkey rkey = ring->region().rkey();
  const uint64_t address = ring->region().remote_address();
  EXPECT_FALSE(ring->confirmed);
  EXPECT_FALSE(server.group.KnowsPeerRing(server.first(), rkey, address));
  Settle();
  EXPECT_TRUE(ring->confirmed);
  EXPECT_TRUE(server.group.KnowsPeerRing(server.first(), rkey, address));
  EXPECT_FALSE(server.group.KnowsPeerRing(server.first(), rkey, address + 1));

  client.first().pool.Release(std::move(ring));
  client.group.Trim(0);
  Settle();
  EXPECT_FALSE(server.group.KnowsPeerRing(server.first(), rkey, address));
  EXPECT_EQ(client.budget.used, 0U);
}

TEST_F(LinkGroupTest, CdcForAnEndedConnectionReachesNobody) {
  Listener first, second;
  const Token old_token = server.link().Subscribe(&first).value();
  SendCdc(old_token);
  server.link().Unsubscribe(old_token);
  const Token new_token = server.link().Subscribe(&second).value();
  SendCdc(old_token);
  SendCdc(Token{0x7fffffff});
  EXPECT_EQ(second.cdcs, 0);
  SendCdc(new_token);
  EXPECT_EQ(first.cdcs, 1);
  EXPECT_EQ(second.cdcs, 1);
  server.link().Unsubscribe(new_token);
}

TEST_F(LinkGroupTest, PoolReusesARingUnlessItIsSpoiled) {
  RingPool& pool = client.first().pool;
  const auto ring = pool.Acquire(kMinRingSize, kReceive).ring;
  ring->region().bytes()[kRingHeaderSize - 1] = std::byte{1};
  pool.Release(ring);
  EXPECT_NE(pool.Acquire(kMinRingSize, Ring::Use::kStaging).ring, ring);
  EXPECT_EQ(pool.Acquire(kMinRingSize, kReceive).ring, ring);
  EXPECT_EQ(ring->region().bytes()[kRingHeaderSize - 1], std::byte{0});
  ring->spoiled = true;
  pool.Release(ring);
  EXPECT_NE(pool.Acquire(kMinRingSize, kReceive).ring, ring);
}

TEST_F(LinkGroupTest, RingsShrinkAndThenRunOutWithTheBudget) {
  client.budget.limit = 512 << 10;
  std::vector<std::shared_ptr<Ring>> rings;
  RingPool::Acquired next;
  while ((next = client.first().pool.Acquire(128 << 10, kReceive)).ring) {
    rings.push_back(next.ring);
    ASSERT_LE(client.budget.used, client.budget.limit);
  }
  EXPECT_EQ(next.reason, Reason::kRingBudget);
  ASSERT_GT(rings.size(), 10U);
  EXPECT_EQ(rings.front()->size(), 128U << 10);
  EXPECT_EQ(rings.back()->size(), kMinRingSize);
  rings.clear();
  EXPECT_EQ(client.budget.used, 0U);
}

}  // namespace
}  // namespace smcsock::linkgroup
