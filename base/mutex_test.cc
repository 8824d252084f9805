#include "base/mutex.h"

#include <array>
#include <thread>

#include "gtest/gtest.h"

namespace smcsock {
namespace {

TEST(Mutex, ExcludesAndWakesEveryWaiter) {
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

TEST(Mutex, ResetFreesAHeldLock) {
  Mutex mutex{LockRank::kLink};
  EXPECT_TRUE(mutex.try_lock());
  EXPECT_FALSE(mutex.try_lock());
  mutex.ResetAfterFork();
  EXPECT_TRUE(mutex.try_lock());
}

}  // namespace
}  // namespace smcsock
