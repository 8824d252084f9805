#include "smc/key/key_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <string>
#include <utility>

#include "base/settings.h"

namespace smcsock::key {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

std::string Digits() {
  return "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
}

Key Counting() {
  Key key{};
  std::iota(key.begin(), key.end(), 0);
  return key;
}

class KeyFileTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = ::testing::TempDir() + "keyXXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
    path_ = folder_ / "key";
  }
  void TearDown() override {
    MutableSettingsForTest().key_file = {};
    fs::remove_all(folder_);
  }

  fs::path folder_;
  fs::path path_;
};

// Keys in the field look like the fixture. Never change it.
TEST_F(KeyFileTest, ReadsVersionOne) {
  fs::copy_file("smc/key/testdata/version1.txt", path_);
  chmod(path_.c_str(), 0600);
  const Loaded loaded = Load(path_.c_str());
  EXPECT_EQ(loaded.reason, Reason::kNone);
  EXPECT_EQ(loaded.key, Counting());
}

TEST(ParseTest, ForgivesWhatEditorsDo) {
  for (const std::string& text : {
           "smcsock-key 1 " + Digits(),
           "\xef\xbb\xbf# note\r\nsmcsock-key 1 " + Digits() + "\r\n",
           "\n  SMCSOCK-KEY\t1\n" + Digits() + " \t\n\n# after\n",
           std::string("smcsock-key 1 000102030405060708090A0B0C0D0E0F"
                       "101112131415161718191A1B1C1D1E1F"),
       }) {
    const Loaded loaded = Parse(text);
    EXPECT_EQ(loaded.reason, Reason::kNone) << text;
    EXPECT_EQ(loaded.key, Counting()) << text;
  }
}

TEST(ParseTest, NamesTheDamage) {
  const std::string good = "smcsock-key 1 " + Digits();
  for (const auto& [text, cause] :
       std::initializer_list<std::pair<std::string, const char*>>{
           {"", "no key"},
           {"# only a comment", "no key"},
           {Digits(), "not a key file"},
           {"\xff\xfes", "UTF-16"},
           {"smcsock-key", "no format version"},
           {"smcsock-key 0 " + Digits(), "no format version"},
           {"smcsock-key 2 anything", "later release"},
           {good.substr(0, good.size() - 1), "64 digits"},
           {good + "0", "64 digits"},
           {good.substr(0, good.size() - 1) + "g", "hexadecimal"},
           {good + "\nand more", "more text"},
           {good + std::string(kMaxFileSize, '\n'), "too large"},
       }) {
    const Loaded loaded = Parse(text);
    EXPECT_EQ(loaded.reason, Reason::kKeyInvalid) << text;
    EXPECT_THAT(loaded.cause, HasSubstr(cause)) << text;
    EXPECT_EQ(loaded.key, Key{}) << text;
  }
}

TEST_F(KeyFileTest, MissingFileIsNoKey) {
  EXPECT_EQ(Load(path_.c_str()).reason, Reason::kNoKey);
}

TEST_F(KeyFileTest, RefusesFileOpenToOthers) {
  ASSERT_EQ(Generate(path_.c_str(), IfExists::kFail), 0);
  for (const mode_t mode : {0644, 0604, 0660, 0620, 0602}) {
    chmod(path_.c_str(), mode);
    EXPECT_EQ(Load(path_.c_str()).reason, Reason::kKeyUnsafe) << mode;
  }
  chmod(path_.c_str(), 0400);
  EXPECT_EQ(Load(path_.c_str()).reason, Reason::kNone);
}

TEST(IsPrivateTest, OnlyRootMayLetAGroupRead) {
  EXPECT_TRUE(IsPrivate(0, 0640));
  EXPECT_TRUE(IsPrivate(0, 0440));
  EXPECT_TRUE(IsPrivate(1000, 0600));
  EXPECT_FALSE(IsPrivate(1000, 0640));
  EXPECT_FALSE(IsPrivate(0, 0660));
  EXPECT_FALSE(IsPrivate(0, 0644));
}

TEST_F(KeyFileTest, ReplacingKeepsAPrivateModeAndNarrowsAnOpenOne) {
  ASSERT_EQ(Generate(path_.c_str(), IfExists::kFail), 0);
  for (const auto& [before, after] : {std::pair{0400, 0400}, {0606, 0600}}) {
    chmod(path_.c_str(), before);
    ASSERT_EQ(Generate(path_.c_str(), IfExists::kReplace), 0);
    EXPECT_EQ(fs::status(path_).permissions(), fs::perms(after));
  }
}

TEST_F(KeyFileTest, LeavesFifoAndDirectoryAlone) {
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  for (const fs::path& path : {path_, folder_}) {
    EXPECT_THAT(Load(path.c_str()).cause, HasSubstr("not a regular file"));
    EXPECT_EQ(Generate(path.c_str(), IfExists::kReplace), EINVAL);
  }
}

TEST_F(KeyFileTest, RefusesHugeFile) {
  ASSERT_EQ(Generate(path_.c_str(), IfExists::kFail), 0);
  fs::resize_file(path_, 1 << 30);
  EXPECT_THAT(Load(path_.c_str()).cause, HasSubstr("too large"));
}

TEST_F(KeyFileTest, GeneratesOnePrivateFileInNewFolders) {
  const fs::path path = folder_ / "a/b/key";
  ASSERT_EQ(Generate(path.c_str(), IfExists::kFail), 0);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0600});
  EXPECT_EQ(Load(path.c_str()).reason, Reason::kNone);
  EXPECT_EQ(std::distance(fs::directory_iterator(path.parent_path()), {}), 1);
}

TEST_F(KeyFileTest, ReplacesOnlyWhenAsked) {
  ASSERT_EQ(Generate(path_.c_str(), IfExists::kFail), 0);
  const Key first = Load(path_.c_str()).key;
  EXPECT_EQ(Generate(path_.c_str(), IfExists::kFail), EEXIST);
  EXPECT_EQ(Load(path_.c_str()).key, first);
  ASSERT_EQ(Generate(path_.c_str(), IfExists::kReplace), 0);
  const Loaded second = Load(path_.c_str());
  EXPECT_EQ(second.reason, Reason::kNone);
  EXPECT_NE(second.key, first);
}

TEST_F(KeyFileTest, LooksAtSettingThenHomeThenEtc) {
  MutableSettingsForTest().home = {};
  folder_.string().copy(MutableSettingsForTest().home.data(), PATH_MAX - 1);
  unsetenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  const fs::path in_home = folder_ / ".config/smcsock/key";
  EXPECT_EQ(PathToWrite().data(), in_home);
  EXPECT_STREQ(PathToRead().data(), "/etc/smcsock/key");
  ASSERT_EQ(Generate(in_home.c_str(), IfExists::kFail), 0);
  EXPECT_EQ(PathToRead().data(), in_home);

  path_.string().copy(MutableSettingsForTest().key_file.data(), PATH_MAX - 1);
  EXPECT_EQ(PathToRead().data(), path_);
  EXPECT_EQ(PathToWrite().data(), path_);
}

}  // namespace
}  // namespace smcsock::key
