#include "smc/tcp/served.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/sys.h"
#include "smc/tcp/test_connection.h"

namespace smcsock::served {
namespace {

TEST(ServedTest, TellsOptionsThatOnlyTheKernelHonours) {
  const TestConnection tcp;
  sys::SetIntOption(tcp.opener, SOL_SOCKET, SO_RCVLOWAT, 10);
  sys::SetIntOption(tcp.opener, SOL_SOCKET, SO_ZEROCOPY, 1);
  EXPECT_FALSE(FindKernelOption(tcp.opener));
  sys::SetIntOption(tcp.opener, SOL_SOCKET, SO_RCVLOWAT, 1 << 20);
  sys::SetIntOption(tcp.acceptor, SOL_SOCKET, SO_TIMESTAMP, 1);
  EXPECT_EQ(FindKernelOption(tcp.opener).number, SO_RCVLOWAT);
  EXPECT_EQ(FindKernelOption(tcp.acceptor).number, SO_TIMESTAMP);
}

TEST(ServedTest, ServesOnlyWholeControlMessagesThatTcpIgnores) {
  cmsghdr header{CMSG_LEN(0), IPPROTO_IP, IP_TOS};
  const msghdr message{.msg_control = &header, .msg_controllen = sizeof header};
  EXPECT_FALSE(FindControlMessage(message));
  header.cmsg_len = CMSG_LEN(1);
  EXPECT_TRUE(FindControlMessage(message));
  header = {CMSG_LEN(0), SOL_SOCKET, SO_TIMESTAMPING};
  EXPECT_EQ(FindControlMessage(message).number, SO_TIMESTAMPING);
}

TEST(ServedTest, WhatProtectsTheStreamIsNotServed) {
  EXPECT_EQ(OfSetting(IPPROTO_TCP, TCP_MD5SIG), Use::kUnknown);
  EXPECT_EQ(OfSetting(IPPROTO_IP, IP_XFRM_POLICY), Use::kUnknown);
  EXPECT_EQ(OfSetting(IPPROTO_TCP, TCP_ULP), Use::kEveryByte);
  EXPECT_EQ(OfGetting(IPPROTO_TCP, TCP_INFO), Use::kServed);
}

}  // namespace
}  // namespace smcsock::served
