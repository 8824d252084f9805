// The first page of a ring. The peer can write all of it, so every word is
// read once and checked. Words are in host order, and start at zero.

#ifndef SMCSOCK_SMC_RING_RING_HEADER_H_
#define SMCSOCK_SMC_RING_RING_HEADER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "linkgroup/ring_pool.h"

namespace smcsock {

// How a direction left its ring. A position counts the bytes that have passed
// through the ring.
struct RingEnd {
  // TCP carries the ring's bytes again from here on, and then later bytes.
  uint64_t resend_from = 0;
  uint64_t end = 0;
  // If set, the re-send stops here, and TCP goes straight on to later bytes.
  // Those from here to the end are in the ring alone.
  std::optional<uint64_t> cut;
};

// A word that is set once. It holds its value plus one, so that it says by
// itself whether it has been set.
class OptionalWord {
 public:
  static constexpr uint64_t Encode(std::optional<uint64_t> value) {
    return value ? *value + 1 : 0;
  }
  std::optional<uint64_t> Load() const {
    const uint64_t word = word_.load(std::memory_order_acquire);
    return word != 0 ? std::optional(word - 1) : std::nullopt;
  }
  void Store(uint64_t value) {
    word_.store(value + 1, std::memory_order_release);
  }
  // Returns the value that it had, if it was set.
  std::optional<uint64_t> StoreIfUnset(uint64_t value) {
    uint64_t word = 0;
    if (word_.compare_exchange_strong(word, value + 1)) return std::nullopt;
    return word - 1;
  }

 private:
  std::atomic<uint64_t> word_;
};

struct RingHeader {
  // Two cache lines, because processors fetch them in pairs.
  static constexpr size_t kApart = 128;

  // In `interest`.
  static constexpr uint32_t kWantsEvent = 1;  // Send solicited CDCs.
  static constexpr uint32_t kWantsFutex = 2;  // A thread sleeps on this word.
  static constexpr uint32_t kWakeCount = 4;   // The rest counts wake-ups.

  // In `notices`. The Reason of an Ending is above these.
  static constexpr uint32_t kMaySwitch = 1;
  static constexpr uint32_t kEndingWithRequest = 2;
  static constexpr int kReasonShift = 8;

  // In `outcome`.
  static constexpr uint32_t kLost = 1;    // A reset must follow the ring.
  static constexpr uint32_t kReset = 2;   // The connection has been reset.
  static constexpr uint32_t kWaived = 4;  // No re-send is wanted.

  // In `consumed`: the kernel has the rest, and the cursor will not move again.
  static constexpr uint64_t kFinished = uint64_t{1} << 63;

  // In `cut`: the reader has a copy of the ring, which would not learn of one.
  static constexpr uint64_t kNoCut = uint64_t{1} << 63;

  uint64_t position() const { return consumed & ~kFinished; }
  bool finished() const { return (consumed & kFinished) != 0; }

  // `end` first: a mapped writer sets it last.
  std::optional<RingEnd> LoadEnd() const {
    const std::optional<uint64_t> last = end.Load();
    const std::optional<uint64_t> from = resend_from.Load();
    if (!last || !from) return std::nullopt;
    const std::optional<uint64_t> stop = cut.Load();
    return RingEnd{*from, *last, stop != kNoCut ? stop : std::nullopt};
  }

  // For a mapped writer, before it re-sends. It offers to re-send from what has
  // been consumed, or not at all, but a reader that has chosen first wins.
  struct Choice {
    uint64_t resend_from;
    bool by_reader;
  };
  Choice EndWriting(uint64_t last, bool offer_resend) {
    const uint64_t offer = offer_resend ? position() : last;
    const std::optional<uint64_t> chosen = resend_from.StoreIfUnset(offer);
    end.Store(last);
    return {chosen.value_or(offer), chosen.has_value()};
  }

  // How far the ring can be read. On RDMA the reader sets it from the CDCs.
  alignas(kApart) std::atomic<uint64_t> produced;

  // Set by the writer, on RDMA in one write.
  alignas(kApart) OptionalWord start;  // The TCP offset of position 0.
  OptionalWord resend_from;
  OptionalWord end;
  OptionalWord resent;  // The kernel has taken all of the re-send.
  // The writer wants the opposite direction to end too, and needs no re-send
  // there before this position.
  OptionalWord reverse_request;
  // Set by the writer when it is out of credit.
  std::atomic<uint64_t> reverse_consumed;  // Of the opposite ring.
  OptionalWord cut;                        // See RingEnd.
  // Set by a mapped writer each time that the ring grows. See RingView.
  std::atomic<uint64_t> shape;
  // An inline lease's notices, which then need no control channel.
  std::atomic<uint32_t> notices;
  // RDMA only: `tcp_read` of the opposite ring, until its reader gets there.
  std::atomic<uint64_t> reverse_tcp_read;

  // The reader's place, which its fork relatives share.
  alignas(kApart) std::atomic<uint64_t> consumed;
  std::atomic<uint64_t> tcp_read;  // In the TCP stream.
  std::atomic<uint32_t> outcome;
  // RDMA only: how far TCP was seen to have bytes before `start` had landed.
  std::atomic<uint64_t> tcp_shown;

  // Mapped rings only. Read on every write, and seldom changed.
  alignas(kApart) std::atomic<uint32_t> interest;
  // Set by the writer when it stops sending CDCs; cleared by the reader when it
  // needs one.
  std::atomic<uint32_t> coalescing;
  std::atomic<uint32_t> end_requested;  // Set by the reader.
  // Set by the reader after a spin on this connection alone has ended its wait,
  // and cleared when it needs a CDC. The writer then coalesces its replies too.
  std::atomic<uint32_t> watched;
};
static_assert(sizeof(RingHeader) <= linkgroup::kRingHeaderSize);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_RING_HEADER_H_
