// Waits on a real epoll set and a real link, with a member that is a fake.

#include "smc/wait/epoll_waiter.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <thread>

#include "base/private_fd.h"
#include "base/sys.h"
#include "gtest/gtest.h"
#include "linkgroup/test_groups.h"
#include "smc/ring/link_events.h"
#include "smc/wait/epoll_core.h"

namespace smcsock {
namespace {

constexpr Nanos kPatience = 30 * kSecond;
constexpr int kMember = 1;
constexpr int kKernel = 2;

struct FakeSet : Tracked {
  FakeSet() : Tracked(Kind::kEpollSet) {}
  using Tracked::NextGeneration;
};

// It is level-triggered.
struct FakeMember final : EpollCore::Member {
  uint32_t Pending() override { return ready ? EPOLLIN : 0U; }
  bool Report(uint32_t pending, epoll_event& out) override {
    out = {pending, {.fd = kMember}};
    return true;
  }
  bool RetryKernel() override { return kernel_has_room; }

  std::atomic<bool> ready = false;
  bool kernel_has_room = false;
};

class EpollWaiterTest : public testing::Test {
 protected:
  EpollWaiterTest() { core_.SetFd(epoll_.get()); }

  int Wait(Nanos timeout, absl::FunctionRef<int()> kernel) {
    return EpollWaiter(set_, core_, pacing_, event_, nullptr)
        .Run(timeout, kernel);
  }
  // Returns whose event it got, or 0, or -errno.
  int Wait(Nanos timeout) {
    const int count = Wait(timeout, [&] {
      return epoll_wait(epoll_.get(), event_.data(), 1, timeout / kMillisecond);
    });
    return count == 1 ? event_[0].data.fd : count;
  }
  // Runs `action` once a wait is asleep.
  int WaitDuring(absl::FunctionRef<void()> action) {
    const std::jthread other([&] {
      while (!core_.sleepers().any()) std::this_thread::yield();
      action();
    });
    return Wait(kPatience);
  }

  void Adopt() {
    const Lock lock(core_.mutex());
    ASSERT_TRUE(core_.AddSource(source_));
  }
  void Refuse() {
    const Lock lock(core_.mutex());
    core_.AddRefused(member_);
    core_.RemoveSource(source_);
  }
  void MakeReady() {
    member_.ready = true;
    const Lock lock(core_.mutex());
    core_.EnqueueNews(member_);
  }
  bool SetIsReadable() { return sys::PollNow(epoll_.get(), POLLIN) != 0; }

  linkgroup::TestGroups groups_{/*mapped=*/true};
  const EventSource source_ = LinkEvents(groups_.client.first().link, nullptr);
  const PrivateFd epoll_ = PrivateFd::Open([] { return epoll_create1(0); });
  FakeSet set_;
  FakeMember member_;
  EpollCore core_;
  EpollWaiter::Pacing pacing_;
  std::array<epoll_event, 1> event_{};
};

TEST_F(EpollWaiterTest, NewsWakesASleeper) {
  Adopt();
  EXPECT_EQ(WaitDuring([&] { MakeReady(); }), kMember);
}

TEST_F(EpollWaiterTest, AnUpgradeWakesAWaitThatBeganInTheKernel) {
  const auto upgrade = [&] {
    Adopt();
    MakeReady();
  };
  EXPECT_EQ(WaitDuring(upgrade), kMember);
}

TEST_F(EpollWaiterTest, RingsAndTheKernelBothGetTheirTurn) {
  const PrivateFd busy = PrivateFd::Open([] { return eventfd(1, 0); });
  epoll_event event{EPOLLIN, {.fd = kKernel}};
  ASSERT_EQ(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, busy.get(), &event), 0);
  Adopt();
  MakeReady();
  for (int round = 0; round < 4; ++round) {
    EXPECT_EQ(Wait(0) + Wait(0), kMember + kKernel);
  }
}

TEST_F(EpollWaiterTest, ANestedSetIsReadableOnlyWhileAMemberIsReady) {
  core_.MarkNested();
  Adopt();
  EXPECT_FALSE(SetIsReadable());
  MakeReady();
  EXPECT_TRUE(SetIsReadable());
  member_.ready = false;
  core_.Refresh();
  EXPECT_FALSE(SetIsReadable());
}

TEST_F(EpollWaiterTest, ARefusedMemberIsServedUntilTheKernelHasRoom) {
  Adopt();
  const auto refuse = [&] {
    Refuse();
    member_.ready = true;
  };
  EXPECT_EQ(WaitDuring(refuse), kMember);
  member_.kernel_has_room = true;
  EXPECT_EQ(Wait(0), 0);
  EXPECT_FALSE(core_.serving());
}

TEST_F(EpollWaiterTest, AForkInASignalHandlerLeavesTheChildsCountRight) {
  const auto interrupted_by_fork = [&] {
    EXPECT_TRUE(core_.sleepers().any());
    core_.ResetAfterFork();
    return -EINTR;
  };
  EXPECT_EQ(Wait(kPatience, interrupted_by_fork), -EINTR);
  EXPECT_FALSE(core_.sleepers().any());
  const SleeperCount::Scope later(core_.sleepers());
  EXPECT_TRUE(core_.sleepers().any());
}

}  // namespace
}  // namespace smcsock
