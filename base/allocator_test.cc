// This test is linked with the libraries' operator new.

#include "base/allocator.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "base/reserve.h"
#include "gtest/gtest.h"

namespace smcsock {
namespace {

// While it lives, the kernel refuses every new mapping.
class NoMemory {
 public:
  NoMemory() {
    getrlimit(RLIMIT_AS, &before_);
    const rlimit none = {0, before_.rlim_max};
    setrlimit(RLIMIT_AS, &none);
  }
  ~NoMemory() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

class Allocator : public testing::Test {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer has its own allocator";
#endif
    memory_was_refused = false;
  }
};

// Fills a block, so that an overlap with another shows.
class Block {
 public:
  Block(size_t size, char filling) : bytes_(size, filling), filling_(filling) {}
  ~Block() {
    EXPECT_EQ(std::ranges::count(bytes_, filling_), std::ssize(bytes_));
  }

 private:
  std::vector<char> bytes_;
  char filling_;
};

TEST_F(Allocator, CountsEachThreadsAllocations) {
  const uint64_t before = thread_allocations;
  operator delete(operator new(1));
  operator delete(operator new(Reserve::kSize));
  EXPECT_EQ(thread_allocations, before + 2);
}

TEST_F(Allocator, LargeBlocksReturnToTheReserve) {
  {
    const NoMemory no_memory;
    for (int round = 0; round < 20; ++round) {
      const Block first(Reserve::kSize / 3, 'a');
      const Block second(Reserve::kSize / 3, 'b');
    }
    EXPECT_TRUE(MemoryIsShort());
  }
  EXPECT_FALSE(MemoryIsShort());
}

TEST_F(Allocator, SmallBlocksReturnToTheReserveAndMerge) {
  constexpr size_t kSmall = 1000;
  std::array<void*, Reserve::kSize / kSmall / 2> blocks{};
  const NoMemory no_memory;
  // What was mapped earlier has to be used up first.
  std::array<void*, Reserve::kSize / kSmall> earlier{};
  for (size_t i = 0; !memory_was_refused; ++i) {
    earlier.at(i) = operator new(kSmall);
  }
  for (void*& block : blocks) block = operator new(kSmall);
  for (void* block : blocks) operator delete(block);
  for (void* block : earlier) operator delete(block);
  const Block large(Reserve::kSize * 3 / 4, 'a');
}

TEST_F(Allocator, WaitsForMemoryWhenTheReserveIsGone) {
  std::atomic<bool> start = false;
  std::atomic<bool> allocated = false;
  std::thread thread([&] {
    start.wait(false);
    const Block block(2 * Reserve::kSize, 'a');
    allocated = true;
  });
  {
    const NoMemory no_memory;
    start = true;
    start.notify_one();
    while (!memory_was_refused) std::this_thread::yield();
    // The thread that waits must not keep others out.
    const Block other(Reserve::kSize / 4, 'b');
    EXPECT_FALSE(allocated);
  }
  thread.join();
  EXPECT_TRUE(allocated);
}

}  // namespace
}  // namespace smcsock
