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
  EXPECT_FALSE(NeedsKernel(tcp.opener));
  sys::SetIntOption(tcp.opener, SOL_SOCKET, SO_RCVLOWAT, 10);
  sys::SetIntOption(tcp.acceptor, SOL_SOCKET, SO_TIMESTAMP, 1);
  EXPECT_TRUE(NeedsKernel(tcp.opener));
  EXPECT_TRUE(NeedsKernel(tcp.acceptor));
}

TEST(ServedTest, WhatProtectsTheStreamIsNotServed) {
  EXPECT_EQ(OfSetting(IPPROTO_TCP, TCP_MD5SIG), Use::kUnknown);
  EXPECT_EQ(OfSetting(IPPROTO_IP, IP_XFRM_POLICY), Use::kUnknown);
  EXPECT_EQ(OfSetting(IPPROTO_TCP, TCP_ULP), Use::kEveryByte);
  EXPECT_EQ(OfGetting(IPPROTO_TCP, TCP_INFO), Use::kServed);
}

}  // namespace
}  // namespace smcsock::served
