#include "smc/rendezvous/remote/key_cache.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

#include "base/settings.h"

namespace smcsock::remote {
namespace {

class KeyCacheTest : public ::testing::Test {
 protected:
  void SetUp() override {
    path_.copy(MutableSettingsForTest().key_file.data(), PATH_MAX - 1);
  }
  void TearDown() override { unlink(path_.c_str()); }
  void NewKey() {
    ASSERT_EQ(key::Generate(path_.c_str(), key::IfExists::kReplace), 0);
  }

  const std::string path_ =
      ::testing::TempDir() + "key" + std::to_string(getpid());
  KeyCache cache_;
};

TEST_F(KeyCacheTest, FollowsTheFile) {
  cache_.Refresh();
  EXPECT_EQ(cache_.reason(), Reason::kNoKey);
  NewKey();
  EXPECT_TRUE(cache_.Refresh());
  EXPECT_EQ(cache_.reason(), Reason::kNone);
  EXPECT_FALSE(cache_.Refresh());

  NewKey();
  EXPECT_TRUE(cache_.Refresh());
  EXPECT_EQ(cache_.key(), key::Load(path_.c_str()).key);
  chmod(path_.c_str(), 0644);
  EXPECT_TRUE(cache_.Refresh());
  EXPECT_EQ(cache_.reason(), Reason::kKeyUnsafe);
}

TEST_F(KeyCacheTest, FreezesOnlyAGoodKey) {
  cache_.Refresh();
  cache_.Freeze();
  NewKey();
  EXPECT_TRUE(cache_.Refresh());
  cache_.Freeze();
  unlink(path_.c_str());
  EXPECT_FALSE(cache_.Refresh());
  EXPECT_EQ(cache_.reason(), Reason::kNone);
}

}  // namespace
}  // namespace smcsock::remote
