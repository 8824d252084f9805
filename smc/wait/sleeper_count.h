// Counts the threads that are inside a wait in the kernel.

#ifndef SMCSOCK_SMC_WAIT_SLEEPER_COUNT_H_
#define SMCSOCK_SMC_WAIT_SLEEPER_COUNT_H_

#include <atomic>
#include <cstdint>
#include <utility>

namespace smcsock {

// A signal handler may fork while its thread is counted. The child starts from
// zero, and then returns into that wait, which must not count itself out. So
// the word has a generation in its upper half.
class SleeperCount {
 public:
  class Scope {
   public:
    explicit Scope(SleeperCount& count)
        : count_(&count), generation_(count.word_++ / kGeneration) {}
    ~Scope() { Leave(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    // Ends it early.
    void Leave() {
      SleeperCount* count = std::exchange(count_, nullptr);
      if (count == nullptr) return;
      uint64_t word = count->word_;
      while (word / kGeneration == generation_ &&
             !count->word_.compare_exchange_weak(word, word - 1)) {
      }
    }

   private:
    SleeperCount* count_;
    const uint64_t generation_;
  };

  bool any() const { return word_ % kGeneration != 0; }
  void ResetAfterFork() { word_ = (word_ / kGeneration + 1) * kGeneration; }

 private:
  static constexpr uint64_t kGeneration = uint64_t{1} << 32;

  std::atomic<uint64_t> word_{0};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SLEEPER_COUNT_H_
