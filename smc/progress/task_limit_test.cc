#include "smc/progress/task_limit.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace smcsock {
namespace {

class TaskLimitTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!HasRoomForThread(root_)) GTEST_SKIP() << "RLIMIT_NPROC is tight here";
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    const std::filesystem::path file = root_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  }
  void Limit(const std::string& group, const char* limit, const char* used) {
    Write("/sys/fs/cgroup" + group + "/pids.max", limit);
    Write("/sys/fs/cgroup" + group + "/pids.current", used);
  }

  const std::string root_ = testing::TempDir() + "/task_limit";
};

TEST_F(TaskLimitTest, NeedsALargeLimitThatIsLessThanHalfUsed) {
  Write("/proc/self/cgroup", "0::/service");
  Limit("/service", "max", "9000");
  EXPECT_TRUE(HasRoomForThread(root_));
  Limit("/service", "1000", "499");
  EXPECT_TRUE(HasRoomForThread(root_));
  Limit("/service", "1000", "500");
  EXPECT_FALSE(HasRoomForThread(root_));
  Limit("/service", "100", "1");
  EXPECT_FALSE(HasRoomForThread(root_));
}

TEST_F(TaskLimitTest, HeedsTheGroupsAbove) {
  Write("/proc/self/cgroup", "0::/pod/container");
  Limit("/pod/container", "max", "1");
  Limit("/pod", "1000", "900");
  EXPECT_FALSE(HasRoomForThread(root_));
}

TEST_F(TaskLimitTest, PrefersTheFirstVersion) {
  Write("/proc/self/cgroup", "8:pids:/service\n0::/");
  Limit("/pids/service", "100", "1");
  EXPECT_FALSE(HasRoomForThread(root_));
}

}  // namespace
}  // namespace smcsock
