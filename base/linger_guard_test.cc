#include "base/linger_guard.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "base/sys.h"

namespace smcsock {
namespace {

void ExpectInterruptions() {
  const LingerGuard guard;
  EXPECT_EQ(sys::Call(SYS_ppoll, nullptr, 0, nullptr, nullptr), -EINTR);
  EXPECT_EQ(sys::Call(SYS_ppoll, nullptr, 0, nullptr, nullptr), -EINTR);
}

TEST(LingerGuardTest, InterruptsBeforeAndAfterTheSecondThread) {
  ExpectInterruptions();
  std::thread([] {
    ExpectInterruptions();
    // glibc's own use of the signal still works.
    EXPECT_EQ(seteuid(geteuid()), 0);
  }).join();
  ExpectInterruptions();
  EXPECT_EQ(usleep(20'000), 0);
}

}  // namespace
}  // namespace smcsock
