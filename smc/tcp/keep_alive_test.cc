#include "smc/tcp/keep_alive.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <optional>

#include "base/sys.h"
#include "smc/tcp/test_connection.h"

namespace smcsock {
namespace {

class KeepAliveTest : public testing::Test {
 protected:
  KeepAliveTest() { SetIdle(600); }

  void SetIdle(int seconds) const {
    sys::SetIntOption(fd_, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  }
  int idle() const { return sys::GetIntOption(fd_, IPPROTO_TCP, TCP_KEEPIDLE); }
  int enabled() const {
    return sys::GetIntOption(fd_, SOL_SOCKET, SO_KEEPALIVE);
  }

  const TestConnection connection_;
  const int fd_ = connection_.opener;
  KeepAlive keep_alive_;
};

TEST_F(KeepAliveTest, ProbesEachSecondAndThenRestoresTheSettings) {
  keep_alive_.Start(fd_);
  keep_alive_.Start(fd_);
  EXPECT_EQ(enabled(), 1);
  EXPECT_EQ(idle(), 1);
  keep_alive_.Stop(fd_);
  EXPECT_EQ(enabled(), 0);
  EXPECT_EQ(idle(), 600);
}

TEST_F(KeepAliveTest, TellsTheApplicationsValuesWhileOursAreInPlace) {
  EXPECT_EQ(keep_alive_.Saved(IPPROTO_TCP, TCP_KEEPIDLE), std::nullopt);
  keep_alive_.Start(fd_);
  EXPECT_EQ(keep_alive_.Saved(IPPROTO_TCP, TCP_KEEPIDLE), 600);
  EXPECT_EQ(keep_alive_.Saved(SOL_SOCKET, SO_KEEPALIVE), 0);
  EXPECT_EQ(keep_alive_.Saved(IPPROTO_TCP, TCP_NODELAY), std::nullopt);
}

TEST_F(KeepAliveTest, LeavesWhatAForkRelativeHasSetSince) {
  keep_alive_.Start(fd_);
  KeepAlive relative = keep_alive_;
  relative.Stop(fd_);
  SetIdle(30);
  keep_alive_.Stop(fd_);
  EXPECT_EQ(idle(), 30);
}

}  // namespace
}  // namespace smcsock
