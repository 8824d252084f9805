#include "smc/rendezvous/local.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/sys.h"
#include "smc/rendezvous/socket_owner.h"
#include "smc/tcp/test_connection.h"

namespace smcsock::local {
namespace {

using Result = linkgroup::ControlChannel::Result;

class LocalTest : public testing::Test {
 protected:
  static ConnectionEnd EndOf(int fd, bool is_opener) {
    return {FourTuple::Of(fd, is_opener).value(), is_opener,
            sys::SocketInode(fd)};
  }
  void SetUp() override {
    if (IsAmbiguousUid(geteuid())) GTEST_SKIP() << "our uid is not mapped";
  }

  TestConnection tcp_;
  const ConnectionEnd opener_ = EndOf(tcp_.opener, true);
  const ConnectionEnd acceptor_ = EndOf(tcp_.acceptor, false);
};

TEST_F(LocalTest, OfferAndProbeGiveAChannel) {
  EXPECT_TRUE(kStrategy.applies(opener_));
  const Started offer = kStrategy.offer(opener_);
  ASSERT_TRUE(offer.attempt);
  EXPECT_FALSE(offer.attempt->Step());
  EXPECT_FALSE(offer.attempt->over());
  Started probed = kStrategy.probe(acceptor_);
  const std::optional<FoundPeer> found = offer.attempt->Step();
  ASSERT_TRUE(probed.found && found);
  EXPECT_EQ(found->traits.principal, geteuid());
  EXPECT_EQ(found->traits.pid, getpid());

  linkgroup::ControlMessage message;
  EXPECT_EQ(found->channel->Receive(message), Result::kWouldBlock);
  const std::array hello{std::byte{1}, std::byte{2}};
  ASSERT_EQ(probed.found->channel->Send(hello, tcp_.listener), Result::kDone);
  ASSERT_EQ(found->channel->Receive(message), Result::kDone);
  EXPECT_TRUE(std::ranges::equal(message.bytes(), hello));
  EXPECT_EQ(sys::SocketInode(message.fd.get()),
            sys::SocketInode(tcp_.listener));
  probed.found.reset();
  EXPECT_EQ(found->channel->Receive(message), Result::kClosed);
}

TEST_F(LocalTest, ChannelTellsWhetherThePeerReadEverything) {
  enum class Fate : uint8_t { kRead, kLeftUnread, kSentTooLate };
  for (const Fate fate : {Fate::kRead, Fate::kLeftUnread, Fate::kSentTooLate}) {
    const Started offer = kStrategy.offer(opener_);
    const Started probed = kStrategy.probe(acceptor_);
    std::optional<FoundPeer> opener = offer.attempt->Step();
    ASSERT_TRUE(probed.found && opener);
    linkgroup::ControlChannel& channel = *probed.found->channel;
    linkgroup::ControlMessage message;
    if (fate == Fate::kSentTooLate) opener.reset();
    static_cast<void>(channel.Send(std::array{std::byte{1}}, -1));
    if (fate == Fate::kRead) {
      ASSERT_EQ(opener->channel->Receive(message), Result::kDone);
    }
    opener.reset();
    ASSERT_EQ(channel.Receive(message), Result::kClosed);
    EXPECT_EQ(channel.PeerReadEverything(), fate == Fate::kRead);
  }
}

TEST_F(LocalTest, ProbeFindsOnlyItsOwnConnectionsOffer) {
  const TestConnection other;
  const Started offer = kStrategy.offer(EndOf(other.opener, true));
  const int spare = PrivateFd::Spare();
  const Started probed = kStrategy.probe(acceptor_);
  EXPECT_FALSE(probed.found);
  EXPECT_EQ(probed.reason, Reason::kNoAnswer);
  EXPECT_EQ(PrivateFd::Spare(), spare);
}

TEST_F(LocalTest, SaysWhenTheNameIsTaken) {
  const Started first = kStrategy.offer(opener_);
  EXPECT_EQ(kStrategy.offer(opener_).reason, Reason::kNameTaken);
}

TEST_F(LocalTest, VerifiesEachConnection) {
  const Started offer = kStrategy.offer(opener_);
  const Started probed = kStrategy.probe(acceptor_);
  ASSERT_TRUE(probed.found);
  const auto& verify = probed.found->traits.verify;
  const TestConnection other;
  const ConnectionEnd end = EndOf(other.acceptor, false);
  EXPECT_EQ(verify(end), Reason::kNone);
  ConnectionEnd namesake = end;
  ++namesake.inode;
  EXPECT_EQ(verify(namesake), Reason::kOtherNamespace);
  if (fchown(other.opener, geteuid() + 1, -1) != 0) {
    GTEST_SKIP() << "only root can give a socket to another user";
  }
  EXPECT_EQ(verify(end), Reason::kPeerUid);
}

}  // namespace
}  // namespace smcsock::local
