#include "smc/rendezvous/remote/signed_channel.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <string>

#include "base/sys.h"
#include "smc/rendezvous/remote/test_wire.h"

namespace smcsock::remote {
namespace {

using linkgroup::kMaxControlMessage;
using Result = SignedChannel::Result;

constexpr key::Key kThere = {1};
constexpr key::Key kBack = {2};

struct Receiver {
  Result Hear(const std::string& bytes) {
    wire.Write(bytes);
    return channel.Receive(message);
  }

  TestWire wire;
  SignedChannel channel{wire.TakeSocket(), kBack, kThere};
  linkgroup::ControlMessage message;
};

class SignedChannelTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { ASSERT_TRUE(LoadMac()); }

  std::string Frame(const std::string& text) {
    EXPECT_EQ(sender_.Send(AsBytes(text), -1), Result::kDone);
    return wire_.Read();
  }

  TestWire wire_;
  SignedChannel sender_{wire_.TakeSocket(), kThere, kBack};
  Receiver receiver_;
};

TEST_F(SignedChannelTest, CarriesEverySize) {
  for (size_t size = 0; size <= kMaxControlMessage; ++size) {
    const std::string text(size, static_cast<char>(size));
    ASSERT_EQ(receiver_.Hear(Frame(text)), Result::kDone);
    EXPECT_EQ(AsText(receiver_.message.bytes()), text);
  }
  EXPECT_EQ(sender_.Send(AsBytes(std::string(kMaxControlMessage + 1, 0)), -1),
            Result::kClosed);
}

TEST_F(SignedChannelTest, LeavesTheNextMessageInTheSocket) {
  const std::string first = Frame("first");
  ASSERT_EQ(receiver_.Hear(first + Frame("second")), Result::kDone);
  EXPECT_EQ(sys::PollNow(receiver_.channel.fd(), POLLIN), POLLIN);
  ASSERT_EQ(receiver_.Hear(""), Result::kDone);
  EXPECT_EQ(sys::PollNow(receiver_.channel.fd(), POLLIN), 0);
}

TEST_F(SignedChannelTest, TakesOneByteAtATime) {
  const std::string frame = Frame("slowly");
  for (const char byte : frame.substr(0, frame.size() - 1)) {
    ASSERT_EQ(receiver_.Hear({byte}), Result::kWouldBlock);
  }
  ASSERT_EQ(receiver_.Hear({frame.back()}), Result::kDone);
  EXPECT_EQ(AsText(receiver_.message.bytes()), "slowly");
}

TEST_F(SignedChannelTest, RefusesAnyChangedByte) {
  const std::string frame = Frame("genuine");
  for (size_t at = 0; at < frame.size(); ++at) {
    std::string changed = frame;
    changed[at] ^= 1;
    EXPECT_EQ(Receiver().Hear(changed + frame), Result::kClosed) << at;
  }
}

TEST_F(SignedChannelTest, RefusesReplay) {
  const std::string frame = Frame("once");
  ASSERT_EQ(receiver_.Hear(frame), Result::kDone);
  EXPECT_EQ(receiver_.Hear(frame), Result::kClosed);
}

TEST_F(SignedChannelTest, StaysClosedAfterAGap) {
  const std::string first = Frame("first");
  EXPECT_EQ(receiver_.Hear(Frame("second")), Result::kClosed);
  EXPECT_EQ(receiver_.Hear(first), Result::kClosed);
}

TEST_F(SignedChannelTest, TruncationCloses) {
  EXPECT_EQ(receiver_.Hear(Frame("cut short").substr(0, 20)),
            Result::kWouldBlock);
  receiver_.wire.HangUp();
  EXPECT_EQ(receiver_.channel.Receive(receiver_.message), Result::kClosed);
}

TEST_F(SignedChannelTest, SendingToAClosedPeerRaisesNoSignal) {
  wire_.HangUp();
  EXPECT_EQ(sender_.Send(AsBytes("anyone?"), -1), Result::kClosed);
}

// On TCP, because a Unix socket never takes only part of a short write.
TEST_F(SignedChannelTest, FinishesPartialWrites) {
  const Endpoint loopback = {
      {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}};
  const Listener listener = Listen(loopback);
  PrivateFd out = StartConnecting(loopback, {loopback.address, listener.port});
  pollfd calling{listener.socket.get(), POLLIN, 0};
  ASSERT_EQ(poll(&calling, 1, -1), 1);
  // TCP looks at this limit only when it starts a segment, in mid-frame.
  sys::SetIntOption(out.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
  SignedChannel sender(std::move(out), kThere, kBack);
  SignedChannel receiver(AcceptFrom(listener.socket.get(), loopback).socket,
                         kBack, kThere);

  const auto text = [](int number) {
    return std::to_string(number) + std::string(200, '.');
  };
  int sent = 0;
  while (sender.Send(AsBytes(text(sent)), -1) == Result::kDone) ++sent;
  ASSERT_EQ(sender.Flush(), Result::kWouldBlock) << "no write was partial";

  linkgroup::ControlMessage message;
  for (int received = 0; received < sent;) {
    ASSERT_NE(sender.Flush(), Result::kClosed);
    const Result result = receiver.Receive(message);
    ASSERT_NE(result, Result::kClosed);
    if (result == Result::kDone) {
      ASSERT_EQ(AsText(message.bytes()), text(received++));
    }
  }
}

}  // namespace
}  // namespace smcsock::remote
