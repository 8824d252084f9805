#include "smc/progress/ring_budget.h"

#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sys/resource.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/settings.h"
#include "base/sys.h"

namespace smcsock {
namespace {

constexpr size_t kMebibyte = 1 << 20;

class RingBudgetTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& name, const std::string& text) {
    const std::filesystem::path path = root_ + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  // Each call is late enough to read the files again.
  size_t Limit() {
    static Nanos now = 0;
    return CurrentRingBudget(now += 3600 * kSecond, root_).limit;
  }

  const std::string root_ = testing::TempDir() + "/root";
};

TEST_F(RingBudgetTest, IsAnEighthOfTheTightestCgroupAboveUs) {
  Write("/proc/self/cgroup", "0::/slice/pod/app");
  Write("/sys/fs/cgroup/slice/memory.max", std::to_string(800 * kMebibyte));
  Write("/sys/fs/cgroup/slice/pod/memory.max", std::to_string(80 * kMebibyte));
  Write("/sys/fs/cgroup/slice/pod/app/memory.max", "max");
  EXPECT_EQ(Limit(), 10 * kMebibyte);
}

TEST_F(RingBudgetTest, FindsVersionOnesLimitAtTheTopOfAContainersMount) {
  Write("/proc/self/cgroup", "5:pids:/\n4:memory:/docker/1234\n0::/");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes",
        std::to_string(64 * kMebibyte));
  EXPECT_EQ(Limit(), 8 * kMebibyte);
  std::filesystem::remove_all(root_);
  EXPECT_EQ(Limit(), 8 * kMebibyte) << "as after chroot";
}

TEST_F(RingBudgetTest, IsNeverAboveTheDefault) {
  Write("/proc/self/cgroup", "0::/");
  Write("/sys/fs/cgroup/memory.max", std::to_string(16 * kMebibyte));
  EXPECT_EQ(Limit(), 2 * kMebibyte);
  Write("/sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(Limit(), Settings().ring_budget);
}

// The kernel is the judge of whether this process has the capability.
TEST_F(RingBudgetTest, TheCapabilityLiftsTheLimitOnPinning) {
  const rlimit locked{16 << 10, 16 << 10};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &locked), 0);
  const std::vector<char> bytes(64 << 10);
  if (sys::Call(SYS_mlock, bytes.data(), bytes.size()) != 0) {
    GTEST_SKIP() << "needs CAP_IPC_LOCK in the first user namespace";
  }
  EXPECT_GT(CurrentRingBudget(0, root_).pinned_limit, size_t{1} << 40);
}

TEST_F(RingBudgetTest, NoUserMayPinWithoutTheCapability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  ASSERT_EQ(sys::Call(SYS_capget, &header, sets.data()), 0);
  sets[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
  ASSERT_EQ(sys::Call(SYS_capset, &header, sets.data()), 0);
  const rlimit locked{16 << 10, 16 << 10};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &locked), 0);
  EXPECT_EQ(CurrentRingBudget(0, root_).pinned_limit, 15U << 10);
}

TEST_F(RingBudgetTest, SettingOverridesTheCgroup) {
  Write("/proc/self/cgroup", "0::/");
  Write("/sys/fs/cgroup/memory.max", std::to_string(16 * kMebibyte));
  const std::array<const char*, 2> environment{"SMCSOCK_RING_BUDGET=256MiB",
                                               nullptr};
  ParseSettings(environment.data(), MutableSettingsForTest());
  EXPECT_EQ(Limit(), 256 * kMebibyte);
  MutableSettingsForTest() = {};
}

}  // namespace
}  // namespace smcsock
