#include <fcntl.h>
#include <sys/time.h>

#include <array>
#include <csignal>
#include <cstring>
#include <vector>

#include "tests/api/pair.h"

namespace smcsock::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

using Stream = BothModes;
INSTANTIATE_BOTH_MODES(Stream);

TEST_P(Stream, CarriesBytesAndCountsThem) {
  Say(near, "hello");
  EXPECT_EQ(Hear(far, 5), "hello");
  const smcsock_info sender = *near.Info();
  const smcsock_info receiver = *far.Info();
  EXPECT_EQ(sender.ring_bytes_sent, upgraded() ? 5 : 0);
  EXPECT_EQ(sender.tcp_bytes_sent, upgraded() ? 0 : 5);
  EXPECT_EQ(receiver.ring_bytes_received, sender.ring_bytes_sent);
  EXPECT_EQ(receiver.tcp_bytes_received, sender.tcp_bytes_sent);
  EXPECT_EQ(sender.send_ring_size > 0, upgraded());
  EXPECT_STREQ(sender.reason, upgraded() ? "none" : "little_traffic");
}

TEST_P(Stream, CarriesVectorsLargerThanAnyBuffer) {
  std::string text = Pattern(12'000'000);
  const std::array<iovec, 4> parts = {{{text.data(), 3},
                                       {nullptr, 0},
                                       {&text[3], 7'000'000},
                                       {&text[7'000'003], 4'999'997}}};
  auto sent = std::async([&] { return *near.Send(parts, kPatience); });
  std::array<char, 3> head{};
  const std::array<iovec, 2> into = {{{&head[2], 1}, {head.data(), 2}}};
  EXPECT_EQ(*far.Receive(into, kPatience), 3);
  EXPECT_EQ(std::string(head.data(), 3), ",10");
  EXPECT_TRUE(Hear(far, text.size() - 3) == text.substr(3));
  EXPECT_EQ(sent.get(), text.size());
}

TEST_P(Stream, ReceivingTimesOut) {
  char byte = 0;
  EXPECT_FAILS(smcsock_recv(far.get(), &byte, 1, 0), EAGAIN);
  const auto start = steady_clock::now();
  EXPECT_FAILS(smcsock_recv(far.get(), &byte, 1, 30), EAGAIN);
  EXPECT_GE(steady_clock::now() - start, milliseconds(30));
}

TEST_P(Stream, ASendThatTimesOutCountsWhatItSent) {
  const std::string text = Pattern(32'000'000);
  const ssize_t sent = smcsock_send(near.get(), text.data(), text.size(), 20);
  ASSERT_GT(sent, 0);
  ASSERT_LT(sent, text.size());
  EXPECT_FALSE(near.Shutdown(SHUT_WR));
  EXPECT_TRUE(Hear(far, text.size()) == text.substr(0, sent));
}

TEST_P(Stream, WaitsDespiteNonblockingFlag) {
  ASSERT_EQ(fcntl(far.fd(), F_SETFL, O_NONBLOCK), 0);
  const std::jthread later([this] {
    std::this_thread::sleep_for(milliseconds(20));
    Say(near, "x");
  });
  char byte = 0;
  EXPECT_EQ(smcsock_recv(far.get(), &byte, 1, SMCSOCK_FOREVER), 1);
}

TEST_P(Stream, ASignalEndsAWait) {
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  ASSERT_EQ(sigaction(SIGALRM, &action, nullptr), 0);
  itimerval timer = {{0, 20'000}, {0, 20'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  char byte = 0;
  EXPECT_FAILS(smcsock_recv(far.get(), &byte, 1, kPatience), EINTR);
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

TEST_P(Stream, ShutdownEndsOneDirectionWithoutSigpipe) {
  Say(near, "last");
  EXPECT_FALSE(near.Shutdown(SHUT_WR));
  EXPECT_FAILS(smcsock_send(near.get(), "x", 1, kPatience), EPIPE);
  EXPECT_EQ(Hear(far, 10), "last");
  Say(far, "reply");
  EXPECT_FALSE(far.Close());
  EXPECT_EQ(Hear(near, 10), "reply");
}

TEST_P(Stream, ShutdownWakesAnotherThread) {
  auto heard = std::async([this] { return Hear(far, 1); });
  std::this_thread::sleep_for(milliseconds(20));
  EXPECT_FALSE(far.Shutdown(SHUT_RDWR));
  EXPECT_EQ(heard.wait_for(milliseconds(kPatience / 2)),
            std::future_status::ready);
}

TEST_P(Stream, ReleaseLosesNothingEitherWay) {
  Say(near, "out");
  Say(far, "in");
  EXPECT_EQ(Text(*near.View(kPatience)), "in");
  const int fd = *near.Release();
  EXPECT_EQ(near.get(), nullptr);
  EXPECT_EQ(Hear(fd, 2), "in");
  EXPECT_EQ(write(fd, "!", 1), 1);
  EXPECT_EQ(Hear(far, 4), "out!");

  near = *Socket::Adopt(fd);
  Say(near, "again");
  EXPECT_EQ(Hear(far, 5), "again");
}

TEST(Opening, AnAdoptedConnectionUpgradesInMidStream) {
  Listener listener;
  Pair pair;
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(connect(fd, listener.address(), Listener::kLength), 0);
  ASSERT_EQ(write(fd, "plain", 5), 5);
  pair.near = *Socket::Adopt(fd);
  pair.far = *listener.socket.Accept(kPatience);
  EXPECT_EQ(Hear(pair.far, 5), "plain");
  pair.Upgrade();
  Say(pair.near, "ring");
  EXPECT_EQ(Hear(pair.far, 4), "ring");
  EXPECT_EQ(pair.far.Info()->ring_bytes_received, 4);
}

TEST(Opening, AcceptTimesOutEvenOnAnAdoptedListener) {
  Listener listener;
  const int fd = *listener.socket.Release();
  ASSERT_EQ(fcntl(fd, F_SETFL, 0), 0);
  const Socket adopted = *Socket::Adopt(fd);
  EXPECT_FAILS(smcsock_accept(adopted.get(), 0), EAGAIN);
  EXPECT_FAILS(smcsock_accept(adopted.get(), 10), EAGAIN);
}

TEST(Opening, ConnectTimesOutWhenTheBacklogIsFull) {
  Listener listener(0);
  const Socket first = *Socket::Connect(listener.address(), Listener::kLength);
  EXPECT_FAILS(smcsock_connect(listener.address(), Listener::kLength, 50),
               ETIMEDOUT);
}

TEST(Opening, ConnectSaysThatItWasRefused) {
  Listener listener;
  // Closing would let another process take the port.
  EXPECT_FALSE(listener.socket.Shutdown(SHUT_RDWR));
  EXPECT_FAILS(
      smcsock_connect(listener.address(), Listener::kLength, kPatience),
      ECONNREFUSED);
  Socket early = *Socket::Connect(listener.address(), Listener::kLength, 0);
  EXPECT_FAILS(smcsock_send(early.get(), "x", 1, kPatience), ECONNREFUSED);
}

TEST(Opening, AConnectThatDidNotWaitUpgrades) {
  Listener listener;
  Pair pair;
  pair.near = *Socket::Connect(listener.address(), Listener::kLength, 0);
  pair.far = *listener.socket.Accept(kPatience);
  pair.Upgrade();
}

TEST(Upgrade, WaitingFailsWithASilentPeerAndTheStreamWorks) {
  Pair pair;
  const int fd = *pair.far.Release();
  EXPECT_FAILS(smcsock_wait_upgrade(pair.near.get(), 0), EAGAIN);
  EXPECT_TRUE(pair.near.WaitUpgrade(50));
  Say(pair.near, "fine");
  EXPECT_EQ(Hear(fd, 4), "fine");
  EXPECT_FALSE(pair.near.Shutdown(SHUT_WR));
  EXPECT_FAILS(smcsock_wait_upgrade(pair.near.get(), kPatience), ENOTSUP);
  close(fd);
}

TEST(Info, FitsOlderAndNewerCallers) {
  Pair pair;
  struct {
    smcsock_info info;
    uint64_t later;
  } larger;
  std::memset(&larger, 0xff, sizeof(larger));
  ASSERT_EQ(smcsock_get_info(pair.near.get(), &larger.info,
                             offsetof(smcsock_info, upgrades)),
            0);
  EXPECT_EQ(larger.info.tcp_bytes_sent, 0);
  EXPECT_EQ(larger.info.upgrades, UINT64_MAX);
  ASSERT_EQ(smcsock_get_info(pair.near.get(), &larger.info, sizeof(larger)), 0);
  EXPECT_EQ(larger.later, 0);
}

}  // namespace
}  // namespace smcsock::test
