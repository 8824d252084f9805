#include "base/mutex.h"

#include <array>
#include <atomic>
#include <fstream>
#include <string>
#include <thread>

#include "gtest/gtest.h"

namespace smcsock {
namespace {

TEST(Mutex, Excludes) {
  constexpr int kRounds = 5000;
  Mutex mutex{LockRank::kLink};
  int count = 0;
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < kRounds; ++i) {
        const Lock lock(mutex);
        const int seen = count;
        // Longer than the spin, so that the others sleep.
        if (i % 500 == 0) sys::SleepFor(100'000);
        count = seen + 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, 4 * kRounds);
}

bool SleepsOn(int64_t thread, const Mutex& mutex) {
  std::ifstream call("/proc/self/task/" + std::to_string(thread) + "/syscall");
  int64_t number = 0;
  uintptr_t address = 0;
  return call >> number >> std::hex >> address && number == SYS_futex &&
         address - reinterpret_cast<uintptr_t>(&mutex) < sizeof mutex;
}

TEST(Mutex, WakesEveryWaiter) {
  constexpr Nanos kPatience = 20 * kSecond;
  const Nanos usual = Mutex::ExchangeLongestSleepForTest(2 * kPatience);
  Mutex mutex{LockRank::kLink};
  std::atomic<size_t> served = 0;
  std::array<std::atomic<int64_t>, 3> ids{};
  std::array<std::thread, 3> waiters;
  const Nanos deadline = Now() + kPatience;
  {
    const Lock lock(mutex);
    for (size_t i = 0; i < waiters.size(); ++i) {
      waiters[i] = std::thread([&, i] {
        ids[i] = sys::Call(SYS_gettid);
        const Lock turn(mutex);
        ++served;
      });
      while (!SleepsOn(ids[i], mutex) && Now() < deadline) {
        sys::SleepFor(kMillisecond);
      }
    }
  }
  while (served < waiters.size() && Now() < deadline) {
    sys::SleepFor(kMillisecond);
  }
  EXPECT_EQ(served, waiters.size());
  for (std::thread& waiter : waiters) waiter.join();
  Mutex::ExchangeLongestSleepForTest(usual);
}

TEST(Mutex, ResetFreesAHeldLock) {
  Mutex mutex{LockRank::kLink};
  EXPECT_TRUE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock());
  mutex.ResetAfterFork();
  EXPECT_TRUE(mutex.try_lock());
  mutex.ResetAfterFork();
}

}  // namespace
}  // namespace smcsock
