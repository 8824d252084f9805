#include "smc/tcp/tcp.h"

#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/sys.h"
#include "smc/tcp/test_connection.h"

namespace smcsock::tcp {
namespace {

std::vector<std::byte> Pattern(size_t size) {
  std::vector<std::byte> bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = std::byte(i % 251);
  return bytes;
}

void Write(int fd, size_t size) {
  ASSERT_EQ(send(fd, Pattern(size).data(), size, 0), static_cast<int>(size));
}

std::vector<std::byte> Read(int fd, size_t size) {
  std::vector<std::byte> bytes(size);
  EXPECT_EQ(recv(fd, bytes.data(), size, MSG_WAITALL), static_cast<int>(size));
  return bytes;
}

std::array<int, 3> Limits(int fd) {
  return {sys::GetIntOption(fd, SOL_SOCKET, SO_SNDBUF),
          sys::GetIntOption(fd, SOL_SOCKET, SO_BUF_LOCK),
          sys::GetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT)};
}

// Loopback's own window and segment size would hide mistakes.
void Narrow(int fd) {
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_MAXSEG, 1448);
  sys::SetIntOption(fd, SOL_SOCKET, SO_RCVBUF, 4096);
}

TEST(TcpTest, OffsetsCountOnlyPayload) {
  const TestConnection tcp;
  EXPECT_EQ(WriteOffset(tcp.opener, true), 0U);
  EXPECT_EQ(WriteOffset(tcp.acceptor, false), 0U);
  Write(tcp.opener, 100);
  Write(tcp.acceptor, 70);
  Read(tcp.acceptor, 30);
  Read(tcp.opener, 70);
  EXPECT_EQ(WriteOffset(tcp.opener, true), 100U);
  EXPECT_EQ(WriteOffset(tcp.acceptor, false), 70U);
  EXPECT_EQ(ReadOffset(tcp.opener), 70U);
  EXPECT_EQ(ReadOffset(tcp.acceptor), 30U);
  EXPECT_EQ(Unread(tcp.acceptor), 70U);
  EXPECT_EQ(IsOpener(tcp.opener), true);
  EXPECT_EQ(IsOpener(tcp.acceptor), false);
}

TEST(TcpTest, WriteOffsetCountsWhatIsStillQueued) {
  const TestConnection tcp(Narrow);
  const std::vector<std::byte> bytes = Pattern(1 << 20);
  const ssize_t sent =
      send(tcp.opener, bytes.data(), bytes.size(), MSG_DONTWAIT);
  EXPECT_GT(Unacknowledged(tcp.opener), 0U);
  EXPECT_EQ(WriteOffset(tcp.opener, true), static_cast<uint64_t>(sent));
}

TEST(TcpTest, OffsetsEndWithTheirDirection) {
  const TestConnection tcp;
  shutdown(tcp.opener, SHUT_WR);
  char byte = 0;
  ASSERT_EQ(recv(tcp.acceptor, &byte, 1, 0), 0);
  EXPECT_FALSE(WriteOffset(tcp.opener, true));
  EXPECT_FALSE(ReadOffset(tcp.acceptor));
  EXPECT_EQ(WriteOffset(tcp.acceptor, false), 0U);
}

TEST(TcpTest, ResendTakesItsCapacityAndRestoresTheOptions) {
  struct Case {
    int level, name, value;
  };
  for (const Case option :
       {Case{SOL_SOCKET, SO_KEEPALIVE, 0}, Case{SOL_SOCKET, SO_SNDBUF, 4096},
        Case{IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1024}}) {
    SCOPED_TRACE(option.name);
    const TestConnection tcp(Narrow);
    const size_t largest = ResendCapacity(tcp.opener);
    sys::SetIntOption(tcp.opener, option.level, option.name, option.value);
    const std::array<int, 3> before = Limits(tcp.opener);
    const std::vector<std::byte> bytes = Pattern(ResendCapacity(tcp.opener));
    ASSERT_GE(bytes.size(), 4096U);
    ASSERT_EQ(
        Resend(tcp.opener, Bytes(bytes).first(1000), Bytes(bytes).subspan(1000))
            .count,
        bytes.size());
    const std::array<int, 3> after = Limits(tcp.opener);
    // Unless the application chose the size, autotuning may have raised it.
    EXPECT_TRUE(option.name == SO_SNDBUF ? after[0] == before[0]
                                         : after[0] >= before[0]);
    EXPECT_LT(static_cast<size_t>(after[0]), 2 * largest + 1);
    EXPECT_EQ(after[1], before[1]);
    EXPECT_EQ(after[2], before[2]);
    sys::SetIntOption(tcp.acceptor, SOL_SOCKET, SO_RCVBUF, 1 << 20);
    EXPECT_TRUE(Read(tcp.acceptor, bytes.size()) == bytes);
  }
}

TEST(TcpTest, ResetReachesBothEndsAndResendLeavesTheError) {
  const TestConnection tcp;
  EXPECT_TRUE(Reset(tcp.opener));
  for (const int fd : {tcp.opener, tcp.acceptor}) {
    pollfd entry{.fd = fd};
    ASSERT_EQ(poll(&entry, 1, 30'000), 1);
    EXPECT_EQ(Resend(fd, Pattern(10), {}).error, 0);
    char byte = 0;
    EXPECT_EQ(sys::Call(SYS_read, fd, &byte, 1), -ECONNRESET);
    EXPECT_EQ(sys::Call(SYS_read, fd, &byte, 1), 0);
  }
}

}  // namespace
}  // namespace smcsock::tcp
