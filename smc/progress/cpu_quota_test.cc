#include "smc/progress/cpu_quota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace smcsock {
namespace {

class CpuQuotaTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  }

  const std::string root_ = testing::TempDir() + "/cpu_quota";
};

TEST_F(CpuQuotaTest, CountsOnlyBelowTheCores) {
  Write("/proc/self/cgroup", "0::/pod/container");
  Write("/sys/fs/cgroup/pod/container/cpu.max", "max 100000");
  EXPECT_FALSE(HasCpuQuota(4, root_));
  Write("/sys/fs/cgroup/pod/cpu.max", "100000 50000");
  EXPECT_TRUE(HasCpuQuota(4, root_));
  EXPECT_FALSE(HasCpuQuota(2, root_));
}

TEST_F(CpuQuotaTest, ReadsTheFirstVersionWithItsJointControllers) {
  Write("/proc/self/cgroup", "5:cpuset:/\n3:cpu,cpuacct:/service\n0::/");
  Write("/sys/fs/cgroup/cpu/service/cpu.cfs_period_us", "100000");
  Write("/sys/fs/cgroup/cpu/service/cpu.cfs_quota_us", "-1");
  EXPECT_FALSE(HasCpuQuota(2, root_));
  Write("/sys/fs/cgroup/cpu/service/cpu.cfs_quota_us", "150000");
  EXPECT_TRUE(HasCpuQuota(2, root_));
}

}  // namespace
}  // namespace smcsock
