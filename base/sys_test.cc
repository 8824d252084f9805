#include "base/sys.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "gtest/gtest.h"

namespace smcsock::sys {
namespace {

TEST(Sys, ReturnsTheErrorAndLeavesErrnoAlone) {
  errno = EDOM;
  EXPECT_EQ(Call(SYS_close, -1), -EBADF);
  EXPECT_EQ(GetIntOption(-1, SOL_SOCKET, SO_TYPE), -EBADF);
  EXPECT_EQ(errno, EDOM);
}

TEST(Sys, AsksAboutASocket) {
  std::array<int, 2> pair{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
  EXPECT_EQ(SetIntOption(pair[0], SOL_SOCKET, SO_KEEPALIVE, 1), 0);
  EXPECT_EQ(GetIntOption(pair[0], SOL_SOCKET, SO_KEEPALIVE), 1);
  EXPECT_NE(SocketInode(pair[0]), SocketInode(pair[1]));
  EXPECT_EQ(PollNow(pair[0], POLLIN | POLLOUT), uint32_t{POLLOUT});
  close(pair[1]);
  EXPECT_EQ(SocketInode(pair[1]), 0U);
  EXPECT_EQ(PollNow(pair[0], POLLIN), uint32_t{POLLIN | POLLHUP});
  close(pair[0]);
}

TEST(Sys, CancellingABlockedCallRunsDestructors) {
  const auto body = [](void* flag) -> void* {
    struct Guard {
      ~Guard() { *unwound = true; }
      bool* unwound;
    } guard{static_cast<bool*>(flag)};
    for (;;) CallCancellable(SYS_pause);
  };
  bool unwound = false;
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, body, &unwound), 0);
  SleepFor(10'000'000);  // Either order must work; this favours the usual one.
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_TRUE(unwound);
}

}  // namespace
}  // namespace smcsock::sys
