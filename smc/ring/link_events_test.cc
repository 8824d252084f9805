#include "smc/ring/link_events.h"

#include <gtest/gtest.h>

#include "linkgroup/test_groups.h"
#include "smc/ring/liveness.h"
#include "wr/types.h"

namespace smcsock {
namespace {

TEST(LinkEvents, NameAPeersDeathAsTheCause) {
  linkgroup::TestGroups groups(/*mapped=*/true);
  groups.Connect();
  groups.Settle();
  const auto link = groups.client.first().link;
  auto peer = OwnLiveness::Create();
  const EventSource events =
      LinkEvents(link, PeerLiveness::Map(peer->Share().get()));
  events.PollLocking();
  EXPECT_FALSE(link->failed());

  peer.reset();
  events.PollLocking();
  EXPECT_EQ(link->failure(), wr::LinkFailure::kPeerGone);
}

}  // namespace
}  // namespace smcsock
