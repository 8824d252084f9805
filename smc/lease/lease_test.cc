#include "smc/lease/lease.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <memory>

#include "base/settings.h"
#include "linkgroup/test_groups.h"
#include "smc/ring/mapped_transport.h"

namespace smcsock {
namespace {

constexpr size_t kSize = kMinRingSize;

// One end's transport, and the parts of a socket that a lease needs.
struct End {
  explicit End(linkgroup::TestGroup& home)
      : ring(home.group
                 .AcquireRing(home.first(), kSize,
                              linkgroup::Ring::Use::kReceive)
                 .ring),
        transport(std::make_shared<MappedTransport>(
            Transport::Resources{home.first().link, ring})),
        token(transport->Subscribe().value()) {}
  ~End() { transport->Unsubscribe(); }

  void ConnectTo(const End& peer) {
    const wr::MemoryRegion& region = peer.ring->region();
    ASSERT_EQ(transport->Connect(
                  {peer.token, region.rkey(), region.remote_address(), kSize},
                  nullptr, kSize),
              Reason::kNone);
    lease = std::make_shared<Lease>(LeaseSite{tcp, send_gate, receive_gate,
                                              watchers, unseen_waiter, record},
                                    Lease::Terms{}, transport);
  }

  std::shared_ptr<linkgroup::Ring> ring;
  std::shared_ptr<Transport> transport;
  linkgroup::Token token;
  TcpSocket tcp;
  Gate send_gate;
  Gate receive_gate;
  WatchList watchers;
  UnseenWaiter unseen_waiter;
  state::Connection connection{};
  Relaxed<state::Connection*> record{&connection};
  std::shared_ptr<Lease> lease;
};

TEST(LeaseTest, AReadBeforeItIsSteadyOpensTheWritersWindow) {
  linkgroup::TestGroups groups(/*mapped=*/true);
  groups.Connect();
  groups.Settle();
  End writer(groups.client);
  End reader(groups.server);
  groups.Settle();
  writer.ConnectTo(reader);
  reader.ConnectTo(writer);
  ASSERT_TRUE(writer.transport->Start(0, kSize));
  ASSERT_TRUE(writer.transport->Commit(kSize));
  groups.server.link().PollLocking();
  ASSERT_EQ(writer.transport->Room(), 0U);

  ASSERT_FALSE(reader.lease->steady());
  ASSERT_TRUE(reader.lease->ConsumeMerged(0, kSize));
  groups.client.link().PollLocking();
  EXPECT_EQ(writer.transport->Room(), kSize);
}

}  // namespace
}  // namespace smcsock
