// Counts the kernel calls in flight on one direction of a socket, so that the
// direction switches to a ring only when there is none.

#ifndef SMCSOCK_SMC_LEASE_GATE_H_
#define SMCSOCK_SMC_LEASE_GATE_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/signal_deferral.h"

namespace smcsock {

class Gate {
 public:
  // Leave to call the kernel. False if the gate was closed.
  class Pass {
   public:
    [[gnu::always_inline]] explicit Pass(Gate& gate)
        : gate_(&gate), word_(gate.word_.fetch_add(1)) {
      if ((word_ & kClosed) != 0) Leave();
    }
    Pass(Pass&& other) noexcept
        : gate_(std::exchange(other.gate_, nullptr)), word_(other.word_) {}
    Pass& operator=(Pass&&) = delete;
    ~Pass() { Leave(); }

    explicit operator bool() const { return gate_ != nullptr; }
    void Leave() {
      if (gate_ != nullptr) std::exchange(gate_, nullptr)->Leave(word_);
    }

    // Makes the call, and leaves.
    template <typename Call>
    [[gnu::always_inline]] int64_t Use(Call call) {
      const auto leave = [this] { Leave(); };
      const OnJump on_jump(leave);
      const int64_t result = call();
      leave();
      return result;
    }

   private:
    Gate* gate_;
    uint64_t word_;  // As it was before we passed.
  };

  bool closed() const {
    return (word_.load(std::memory_order_acquire) & kClosed) != 0;
  }
  uint32_t calls() const { return word_ & kCalls; }
  bool busy() const { return calls() != 0; }
  [[nodiscard]] bool TryClose() {
    uint64_t word = word_ & ~(kCalls | kClosed);
    return word_.compare_exchange_strong(word, word | kClosed) ||
           (word & kClosed) != 0;
  }
  void Open() { word_.fetch_and(~kClosed); }
  // Opens it and forgets the calls in flight, which belong to an earlier
  // connection or to the parent process. Their passes no longer count.
  void Reset() { word_ = (word_ | kCalls | kClosed) + 1; }

 private:
  // The upper half counts resets.
  static constexpr uint64_t kClosed = uint64_t{1} << 31;
  static constexpr uint64_t kCalls = kClosed - 1;

  void Leave(uint64_t entered) {
    uint64_t word = entered + 1;
    while (!word_.compare_exchange_weak(word, word - 1) &&
           (word ^ entered) >> 32 == 0) {
    }
  }

  std::atomic<uint64_t> word_{0};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_GATE_H_
