// Keeps other threads' bytes out of the middle of a write.
//
// The kernel holds a socket's lock through a write, unless it must wait for
// buffer space. Where TCP would not have waited, we may still need several
// steps: to wait for a ring, to hand back, or to read a file. The write then
// takes the turn, and the others wait for it as they would for that lock.

#ifndef SMCSOCK_SMC_SOCKET_WRITE_TURN_H_
#define SMCSOCK_SMC_SOCKET_WRITE_TURN_H_

#include <linux/futex.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <utility>

#include "base/signal_deferral.h"
#include "base/sys.h"

namespace smcsock {

class WriteTurn {
 public:
  // One write. Signal handlers wait while it has the turn.
  class Writer {
   public:
    explicit Writer(WriteTurn& turn) : word_(turn.word_) {}
    ~Writer() noexcept(false) { Release(); }
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;

    bool has_turn() const { return has_turn_; }
    bool must_wait() const { return !has_turn_ && word_.load() != kFree; }

    // Returns whether it has the turn.
    bool TryTake() {
      if (has_turn_) return true;
      SignalDeferral::Enter();
      uint32_t expected = kFree;
      has_turn_ = word_.compare_exchange_strong(expected, kTaken);
      if (!has_turn_) SignalDeferral::Leave();
      return has_turn_;
    }
    void Release() {
      if (!std::exchange(has_turn_, false)) return;
      if (word_.exchange(kFree) == kAwaited) {
        sys::Call(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, INT_MAX);
      }
      SignalDeferral::Leave();
    }
    // Hold no lock. The turn may be taken again by the time it returns.
    void Wait() {
      uint32_t seen = kTaken;
      if (word_.compare_exchange_strong(seen, kAwaited) || seen == kAwaited) {
        sys::Call(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, kAwaited, nullptr);
      }
    }

   private:
    std::atomic<uint32_t>& word_;
    bool has_turn_ = false;
  };

  // Under the socket's send lock.
  bool taken() const { return word_.load(std::memory_order_relaxed) != kFree; }
  void ResetAfterFork() { word_ = kFree; }

 private:
  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kTaken = 1;
  static constexpr uint32_t kAwaited = 2;

  std::atomic<uint32_t> word_{kFree};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_WRITE_TURN_H_
