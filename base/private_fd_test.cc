#include "base/private_fd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>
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

rlim_t SoftLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void SetLimits(rlim_t soft, rlim_t hard) {
  const rlimit limit{soft, hard};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

std::vector<PrivateFd> OpenAll() {
  std::vector<PrivateFd> all;
  while (PrivateFd fd = OpenOne()) all.push_back(std::move(fd));
  return all;
}

// A lowered hard limit cannot be raised again, so each of these has a process.
template <typename Body>
void InChild(rlim_t hard, Body body) {
  const auto child = [&] {
    SetLimits(kLimit, hard);
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

void ExpectAllAboveTheLimit() {
  const std::vector<PrivateFd> all = OpenAll();
  EXPECT_EQ(all.size(), size_t{kLimit});
  EXPECT_EQ(PrivateFd::Next(0), kLimit);
  EXPECT_EQ(fcntl(kLimit, F_GETFD), FD_CLOEXEC);
  EXPECT_FALSE(PrivateFd::AnyBelowLimit());
  EXPECT_EQ(SoftLimit(), kLimit);
}

TEST(AboveTheLimit, ALoneThreadGetsThere) {
  InChild(2 * kLimit, ExpectAllAboveTheLimit);
}

TEST(AboveTheLimit, NoOtherThreadSeesALimitOrAChild) {
  InChild(2 * kLimit, [] {
    std::atomic<bool> done = false;
    std::thread watcher([&done] {
      while (!done) {
        ASSERT_EQ(SoftLimit(), kLimit);
        ASSERT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
        usleep(10);
      }
    });
    ExpectAllAboveTheLimit();
    done = true;
    watcher.join();
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG | __WALL), -1);
  });
}

TEST(AboveTheLimit, ALimitThatAnotherThreadSetsStands) {
  InChild(2 * kLimit, [] {
    std::atomic<bool> done = false;
    std::thread opener([&done] {
      while (!done) EXPECT_TRUE(OpenOne());
    });
    for (rlim_t soft = kLimit; soft < kLimit + 100; ++soft) {
      SetLimits(soft, 2 * kLimit);
      usleep(50);
      EXPECT_EQ(SoftLimit(), soft);
    }
    done = true;
    opener.join();
  });
}

TEST(AboveTheLimit, ABriefOneGoesThereOnlyIfKept) {
  InChild(2 * kLimit, [] {
    PrivateFd fd = PrivateFd::OpenBriefly([] { return eventfd(7, 0); });
    EXPECT_TRUE(PrivateFd::AnyBelowLimit());
    fd.Keep();
    EXPECT_FALSE(PrivateFd::AnyBelowLimit());
    eventfd_t value = 0;
    eventfd_read(fd.get(), &value);
    EXPECT_EQ(value, 7);
  });
}

TEST(AboveTheLimit, ALittleRoomThereIsUsedFirst) {
  InChild(kLimit + 10, [] {
    const std::vector<PrivateFd> all = OpenAll();
    ASSERT_EQ(all.size(), size_t{kLimit / 3});
    EXPECT_EQ(all[9].get(), kLimit + 9);
    EXPECT_LT(all[10].get(), kLimit);
  });
}

TEST(BelowTheLimit, TakesAThirdAndLeaksNothingPastIt) {
  InChild(kLimit, [] {
    const int lowest = LowestFree();
    EXPECT_TRUE(PrivateFd::Plentiful());
    std::vector<PrivateFd> all = OpenAll();
    EXPECT_EQ(all.size(), size_t{kLimit / 3});
    EXPECT_EQ(PrivateFd::Spare(), 0);
    EXPECT_FALSE(PrivateFd::Plentiful());
    EXPECT_EQ(LowestFree(), lowest);
    all.clear();
    EXPECT_EQ(PrivateFd::Spare(), kLimit / 3);
  });
}

TEST(BelowTheLimit, TakesAnEighthFromAProgramThatUsesMuch) {
  InChild(kLimit, [] {
    const int hole = eventfd(0, 0);
    while (eventfd(0, 0) < kLimit / 2) {
    }
    close(hole);
    EXPECT_EQ(OpenAll().size(), size_t{kLimit / 8});
  });
}

class PrivateFdTest : public testing::Test {
  void SetUp() override {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    SetLimits(kLimit, limit.rlim_max);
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
