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
  static End EndOf(int fd, bool is_opener) {
    return {FourTuple::Of(fd, is_opener).value(), is_opener,
            sys::SocketInode(fd)};
  }
  void SetUp() override {
    if (IsAmbiguousUid(geteuid())) GTEST_SKIP() << "our uid is not mapped";
  }

  TestConnection tcp_;
  const End opener_ = EndOf(tcp_.opener, true);
  const End acceptor_ = EndOf(tcp_.acceptor, false);
};

TEST_F(LocalTest, OfferAndProbeGiveAChannel) {
  EXPECT_TRUE(IsLocal(opener_));
  const Started offer = Offer(opener_);
  ASSERT_TRUE(offer.attempt);
  EXPECT_FALSE(offer.attempt->Step());
  EXPECT_FALSE(offer.attempt->over());
  Probed probed = Probe(acceptor_);
  const std::optional<Meeting> met = offer.attempt->Step();
  ASSERT_TRUE(probed.meeting && met);
  EXPECT_EQ(met->peer_uid, geteuid());
  EXPECT_EQ(met->peer_pid, getpid());

  linkgroup::ControlMessage message;
  EXPECT_EQ(met->channel->Receive(message), Result::kWouldBlock);
  const std::array hello{std::byte{1}, std::byte{2}};
  ASSERT_EQ(probed.meeting->channel->Send(hello, tcp_.listener), Result::kDone);
  ASSERT_EQ(met->channel->Receive(message), Result::kDone);
  EXPECT_TRUE(std::ranges::equal(message.bytes(), hello));
  EXPECT_EQ(sys::SocketInode(message.fd.get()),
            sys::SocketInode(tcp_.listener));
  probed.meeting.reset();
  EXPECT_EQ(met->channel->Receive(message), Result::kClosed);
}

TEST_F(LocalTest, ProbeFindsOnlyItsOwnConnectionsOffer) {
  const TestConnection other;
  const Started offer = Offer(EndOf(other.opener, true));
  const int spare = PrivateFd::Spare();
  const Probed probed = Probe(acceptor_);
  EXPECT_FALSE(probed.meeting);
  EXPECT_EQ(probed.reason, Reason::kNoAnswer);
  EXPECT_EQ(PrivateFd::Spare(), spare);
}

TEST_F(LocalTest, SaysWhenTheNameIsTaken) {
  const Started first = Offer(opener_);
  EXPECT_EQ(Offer(opener_).reason, Reason::kNameTaken);
}

TEST_F(LocalTest, VouchesOnlyForTheOwnerOfTheOtherEnd) {
  EXPECT_EQ(Vouch(opener_, geteuid()), Reason::kNone);
  EXPECT_EQ(Vouch(acceptor_, geteuid() + 1), Reason::kPeerUid);
  End namesake = opener_;
  ++namesake.inode;
  EXPECT_EQ(Vouch(namesake, geteuid()), Reason::kKernel);
}

}  // namespace
}  // namespace smcsock::local
