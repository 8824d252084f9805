// Counts the kernel calls in flight on one direction of a socket, so that the
// direction switches to a ring only when there is none.

#ifndef SMCSOCK_SMC_SOCKET_GATE_H_
#define SMCSOCK_SMC_SOCKET_GATE_H_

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
    explicit Pass(Gate& gate) : gate_(&gate) {
      if ((gate.word_.fetch_add(1) & kClosed) != 0) Leave();
    }
    Pass(Pass&& other) noexcept : gate_(std::exchange(other.gate_, nullptr)) {}
    Pass& operator=(Pass&&) = delete;
    ~Pass() { Leave(); }

    explicit operator bool() const { return gate_ != nullptr; }
    void Leave() {
      if (gate_ != nullptr) std::exchange(gate_, nullptr)->word_.fetch_sub(1);
    }
    // Makes the call, and leaves.
    template <typename Call>
    int64_t Use(Call call) {
      const auto leave = [this] { Leave(); };
      const OnJump on_jump(leave);
      const int64_t result = call();
      leave();
      return result;
    }

   private:
    Gate* gate_;
  };

  bool closed() const {
    return (word_.load(std::memory_order_acquire) & kClosed) != 0;
  }
  bool busy() const { return (word_ & ~kClosed) != 0; }
  [[nodiscard]] bool TryClose() {
    uint32_t expected = 0;
    return word_.compare_exchange_strong(expected, kClosed) ||
           (expected & kClosed) != 0;
  }
  void Open() { word_.fetch_and(~kClosed); }
  void ResetAfterFork() { word_ = 0; }

 private:
  static constexpr uint32_t kClosed = 1U << 31;

  std::atomic<uint32_t> word_{0};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_GATE_H_
