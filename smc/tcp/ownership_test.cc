#include "smc/tcp/ownership.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "base/sys.h"
#include "smc/tcp/tcp.h"
#include "smc/tcp/test_connection.h"

namespace smcsock::ownership {
namespace {

// Record locks tell only processes apart.
pid_t Spawn(auto body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  return child;
}

bool Result(pid_t child) {
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status));
  return status == 0;
}

class OwnershipTest : public testing::Test {
 protected:
  bool ChildAcquires() {
    return Result(Spawn([&] { return Acquire(fd_, box_.id()); }));
  }

  TestConnection tcp_;
  const int fd_ = tcp_.opener;
  RequestBox box_;
};

TEST_F(OwnershipTest, AnOwnerKeepsOthersOutUntilItReleases) {
  ASSERT_TRUE(Acquire(fd_, box_.id()));
  EXPECT_FALSE(ChildAcquires());
  EXPECT_FALSE(Result(Spawn([&] { return TryClaim(fd_); })));
  Release(fd_);
  EXPECT_TRUE(Result(Spawn([&] { return TryClaim(fd_); })));
  // We still use it through TCP.
  EXPECT_FALSE(ChildAcquires());
  EXPECT_TRUE(tcp::IsEstablished(fd_));
}

TEST_F(OwnershipTest, AClaimAsksTheOwnerAndWaits) {
  ASSERT_TRUE(Acquire(fd_, box_.id()));
  EXPECT_FALSE(IsWanted(fd_));
  const pid_t child = Spawn([&] {
    Claim(fd_, Reason::kExec);
    return true;
  });
  pollfd entry{.fd = box_.fd(), .events = POLLIN};
  EXPECT_EQ(poll(&entry, 1, 30'000), 1);
  const RequestBox::Request request =
      box_.Take().value_or(RequestBox::Request{});
  EXPECT_EQ(request.inode, sys::SocketInode(fd_));
  EXPECT_EQ(request.reason, Reason::kExec);
  EXPECT_TRUE(IsWanted(fd_));
  Release(fd_);
  EXPECT_TRUE(Result(child));
}

TEST_F(OwnershipTest, APinOutlivesItsProcess) {
  ASSERT_TRUE(Result(Spawn([&] {
    Pin(fd_);
    return true;
  })));
  EXPECT_FALSE(Acquire(fd_, box_.id()));
  EXPECT_TRUE(TryClaim(fd_));
}

TEST_F(OwnershipTest, ADeadOwnersMarkResets) {
  ASSERT_TRUE(ChildAcquires());
  EXPECT_TRUE(TryClaim(fd_));
  char byte = 0;
  EXPECT_EQ(sys::Call(SYS_recvfrom, fd_, &byte, 1, MSG_DONTWAIT), -ECONNRESET);
}

}  // namespace
}  // namespace smcsock::ownership
