#include "smc/rendezvous/remote/handshake.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "smc/protocol/notice.h"
#include "smc/rendezvous/remote/test_wire.h"

namespace smcsock::remote {
namespace {

using Channel = std::unique_ptr<linkgroup::ControlChannel>;
using Result = linkgroup::ControlChannel::Result;

constexpr key::Key kKey = {1, 2, 3};
constexpr FourTuple kTuple = {{{1}, 40000}, {{2}, 6379}};

// One end, with the test at the other end of its socket.
struct End {
  explicit End(Role role, const key::Key& key = kKey,
               const FourTuple& tuple = kTuple)
      : handshake(wire.TakeSocket(), key, role, tuple) {}

  void Hear(const std::string& bytes) {
    wire.Write(bytes);
    if (!channel) channel = handshake.Step();
  }

  TestWire wire;
  Handshake handshake;
  Channel channel;
};

// Returns all that `a` said.
std::string Converse(End& a, End& b) {
  std::string said;
  for (int round = 0; round < 2; ++round) {
    const std::string from_a = a.wire.Read();
    a.Hear(b.wire.Read());
    b.Hear(from_a);
    said += from_a;
  }
  return said;
}

class HandshakeTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { ASSERT_TRUE(LoadMac()); }

  void ExpectBothRefuse(End& other) {
    Converse(opener_, other);
    for (const End* end : {&opener_, &other}) {
      EXPECT_EQ(end->channel, nullptr);
      EXPECT_EQ(end->handshake.failure(), Reason::kKeyMismatch);
    }
  }

  End opener_{Role::kOpener};
  End acceptor_{Role::kAcceptor};
  linkgroup::ControlMessage message_;
};

TEST_F(HandshakeTest, SameKeyGivesChannel) {
  Converse(opener_, acceptor_);
  ASSERT_TRUE(opener_.channel && acceptor_.channel);
  ASSERT_EQ(opener_.channel->Send(AsBytes("ping"), -1), Result::kDone);
  acceptor_.Hear(opener_.wire.Read());
  ASSERT_EQ(acceptor_.channel->Receive(message_), Result::kDone);
  EXPECT_EQ(AsText(message_.bytes()), "ping");
}

TEST_F(HandshakeTest, MessageBehindTheProofIsKept) {
  opener_.Hear(acceptor_.wire.Read());
  acceptor_.Hear(opener_.wire.Read());
  ASSERT_TRUE(acceptor_.channel);
  ASSERT_EQ(acceptor_.channel->Send(AsBytes("early"), -1), Result::kDone);
  opener_.Hear(acceptor_.wire.Read());
  ASSERT_TRUE(opener_.channel);
  EXPECT_EQ(opener_.channel->Receive(message_), Result::kDone);
}

TEST_F(HandshakeTest, TakesOneByteAtATime) {
  for (int round = 0; round < 2; ++round) {
    acceptor_.Hear(opener_.wire.Read());
    for (const char byte : acceptor_.wire.Read()) opener_.Hear({byte});
  }
  EXPECT_TRUE(opener_.channel && acceptor_.channel);
}

TEST_F(HandshakeTest, RefusesWrongKey) {
  End other(Role::kAcceptor, {1, 2, 4});
  ExpectBothRefuse(other);
}

TEST_F(HandshakeTest, RefusesProofForAnotherConnection) {
  FourTuple tuple = kTuple;
  ++tuple.opener.port;
  End other(Role::kAcceptor, kKey, tuple);
  ExpectBothRefuse(other);
}

TEST_F(HandshakeTest, RefusesReplay) {
  const std::string recorded = Converse(acceptor_, opener_);
  ASSERT_TRUE(opener_.channel);
  End again(Role::kOpener);
  again.Hear(recorded);
  EXPECT_EQ(again.channel, nullptr);
  EXPECT_EQ(again.handshake.failure(), Reason::kKeyMismatch);
}

TEST_F(HandshakeTest, RefusesItsOwnProof) {
  opener_.Hear(acceptor_.wire.Read());
  opener_.Hear(opener_.wire.Read().substr(Handshake::kHelloSize));
  EXPECT_EQ(opener_.handshake.failure(), Reason::kKeyMismatch);
}

TEST_F(HandshakeTest, RefusesItsOwnHello) {
  opener_.Hear(opener_.wire.Read());
  EXPECT_EQ(opener_.handshake.failure(), Reason::kPeerMisbehaved);
  EXPECT_EQ(opener_.wire.Read(), "");
}

TEST_F(HandshakeTest, RefusesItsOwnFrame) {
  Converse(opener_, acceptor_);
  ASSERT_EQ(opener_.channel->Send(AsBytes("echo"), -1), Result::kDone);
  opener_.Hear(opener_.wire.Read());
  EXPECT_EQ(opener_.channel->Receive(message_), Result::kClosed);
}

TEST_F(HandshakeTest, RefusesAnyChangedByte) {
  for (size_t at = 0; at < Handshake::kHelloSize + kTagSize; ++at) {
    End opener(Role::kOpener);
    End acceptor(Role::kAcceptor);
    acceptor.Hear(opener.wire.Read());
    std::string said = acceptor.wire.Read();
    said.at(at) ^= 1;
    opener.Hear(said);
    EXPECT_EQ(opener.channel, nullptr) << at;
    EXPECT_NE(opener.handshake.failure(), Reason::kNone) << at;
  }
}

TEST_F(HandshakeTest, NamesAnIncompatibleRelease) {
  std::string hello = acceptor_.wire.Read();
  hello[4] = hello[5] = kProtocolVersion + 1;
  opener_.Hear(hello);
  EXPECT_EQ(opener_.handshake.failure(), Reason::kPeerVersion);
}

TEST_F(HandshakeTest, AnswersALaterReleaseThatStillSpeaksOurs) {
  std::string hello = acceptor_.wire.Read();
  hello[5] = kProtocolVersion + 1;
  opener_.Hear(hello);
  EXPECT_EQ(opener_.handshake.failure(), Reason::kNone);
  EXPECT_EQ(opener_.wire.Read().size(), Handshake::kHelloSize + kTagSize);
}

TEST_F(HandshakeTest, HangUpIsNoAnswer) {
  opener_.Hear(acceptor_.wire.Read().substr(0, 10));
  EXPECT_EQ(opener_.handshake.failure(), Reason::kNone);
  opener_.wire.HangUp();
  EXPECT_EQ(opener_.handshake.Step(), nullptr);
  EXPECT_EQ(opener_.handshake.failure(), Reason::kNoAnswer);
}

}  // namespace
}  // namespace smcsock::remote
