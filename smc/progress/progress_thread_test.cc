#include "smc/progress/progress_thread.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "absl/functional/function_ref.h"
#include "base/sys.h"
#include "smc/progress/test_peers.h"
#include "smc/rendezvous/local.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"

namespace smcsock {
namespace {

bool ThreadExists() {
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "smcsock") return true;
  }
  return false;
}

[[nodiscard]] bool Eventually(absl::FunctionRef<bool()> done) {
  for (const Nanos end = Now() + 30 * kSecond; Now() < end;) {
    if (done()) return true;
    sys::SleepFor(kMillisecond);
  }
  return false;
}

class ProgressThreadTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { ProgressThread::Install(); }
  void TearDown() override { thread_.Stop(); }

  Reason Submit(bool is_opener) {
    const Candidate candidate = sockets_.End(is_opener);
    return thread_.Submit({candidate, {AllStrategies(), candidate.end}});
  }

  const TestDeferral deferral_;
  TestSockets sockets_;
  ProgressThread& thread_ = ProgressThread::Get();
};

TEST_F(ProgressThreadTest, RunsOnlyWhileThereIsWork) {
  EXPECT_FALSE(thread_.running());
  ASSERT_EQ(Submit(true), Reason::kNone);
  ASSERT_EQ(Submit(false), Reason::kNone);
  ASSERT_TRUE(Eventually([&] { return sockets_.leased(); }));
  EXPECT_TRUE(ThreadExists());
  FinishHandBack(sockets_.opener, Socket::Need::kEndNow, Reason::kRequested,
                 Now());
  EXPECT_TRUE(Eventually([&] { return !ThreadExists(); }));
  EXPECT_FALSE(thread_.running());
}

TEST_F(ProgressThreadTest, StopLeavesNoThreadAndNoDescriptor) {
  const int spare = PrivateFd::Spare();
  for (int round = 0; round < 20; ++round) {
    ASSERT_EQ(Submit(true), Reason::kNone);
    std::thread second([this] {
      const SignalDeferral deferral;
      thread_.Stop();
    });
    thread_.StopUnlessKept();
    EXPECT_FALSE(ThreadExists());
    EXPECT_EQ(PrivateFd::Spare(), spare);
    second.join();
  }
  EXPECT_EQ(sockets_.opener.reason(), Reason::kSandbox);
}

TEST_F(ProgressThreadTest, KeptThreadEndsItsWorkButStays) {
  thread_.Keep();
  ASSERT_EQ(Submit(true), Reason::kNone);
  thread_.StopUnlessKept();
  EXPECT_EQ(sockets_.opener.reason(), Reason::kSandbox);
  EXPECT_FALSE(local::kStrategy.probe(sockets_.End(false).end).found);
  thread_.StopUnlessKept();
  EXPECT_TRUE(ThreadExists());
  thread_.Stop();
  EXPECT_FALSE(ThreadExists());
}

TEST_F(ProgressThreadTest, DoesNotStartWhileUpgradesAreSuspended) {
  suspension_reason = Reason::kExec;
  ++upgrades_suspended;
  EXPECT_EQ(Submit(true), Reason::kExec);
  --upgrades_suspended;
  EXPECT_FALSE(thread_.running());
}

}  // namespace
}  // namespace smcsock
