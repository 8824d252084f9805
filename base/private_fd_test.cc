#include "base/private_fd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace smcsock {
namespace {

constexpr int kLimit = 1024;

PrivateFd OpenOne() {
  return PrivateFd::Open([] { return eventfd(0, 0); });
}

bool IsOpen(int fd) { return fcntl(fd, F_GETFD) >= 0; }

int LowestFree() {
  const int fd = eventfd(0, 0);
  close(fd);
  return fd;
}

class PrivateFdTest : public testing::Test {
  void SetUp() override {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = kLimit;
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  }
};

TEST_F(PrivateFdTest, SitsHighAndLeavesTheLowNumbers) {
  const int lowest = LowestFree();
  const PrivateFd fd = OpenOne();
  EXPECT_GE(fd.get(), kLimit - kLimit / 8);
  EXPECT_EQ(fcntl(fd.get(), F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(LowestFree(), lowest);
  EXPECT_TRUE(PrivateFd::IsPrivate(fd.get()));
  for (const int other : {-1, lowest, fd.get() + 1, 1 << 30}) {
    EXPECT_FALSE(PrivateFd::IsPrivate(other));
  }
}

TEST_F(PrivateFdTest, TakesAtMostAnEighthAndLeaksNothingPastIt) {
  const int lowest = LowestFree();
  std::vector<PrivateFd> all;
  while (PrivateFd fd = OpenOne()) all.push_back(std::move(fd));
  EXPECT_EQ(all.size(), size_t{kLimit / 8});
  EXPECT_EQ(PrivateFd::Spare(), 0);
  EXPECT_EQ(LowestFree(), lowest);
  all.clear();
  EXPECT_EQ(PrivateFd::Spare(), kLimit / 8);
}

TEST_F(PrivateFdTest, AFailedOpenIsInvalid) {
  EXPECT_FALSE(PrivateFd::Open([] { return -EMFILE; }));
}

TEST_F(PrivateFdTest, ItsLastOwnerClosesIt) {
  PrivateFd owner;
  {
    PrivateFd first = OpenOne();
    owner = std::move(first);
  }
  const int number = owner.get();
  EXPECT_TRUE(IsOpen(number));
  owner.Reset();
  EXPECT_FALSE(IsOpen(number));
  EXPECT_FALSE(PrivateFd::IsPrivate(number));
}

TEST_F(PrivateFdTest, NextCrossesGapsAndWords) {
  std::vector<PrivateFd> all(100);
  for (PrivateFd& fd : all) fd = OpenOne();
  for (size_t i = 1; i + 1 < all.size(); ++i) all[i].Reset();
  EXPECT_EQ(PrivateFd::Next(-5), all.front().get());
  EXPECT_EQ(PrivateFd::Next(all.front().get() + 1), all.back().get());
  EXPECT_EQ(PrivateFd::Next(all.back().get() + 1), -1);
}

TEST_F(PrivateFdTest, AForkChildClosesThemAllThoughTheLockWasHeld) {
  const PrivateFd fd = OpenOne();
  const auto child = [&fd] {
    PrivateFd::opening_mutex().lock();
    PrivateFd::CloseAllAfterFork();
    _exit(!IsOpen(fd.get()) && OpenOne() ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(IsOpen(fd.get()));
}

}  // namespace
}  // namespace smcsock
