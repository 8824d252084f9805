// The machine's limit: spinning single-producer rings in shared memory, with
// no sleeping, locking or checking. Like read and write, they copy once at each
// end. All-zero memory is an empty ring.

#ifndef SMCSOCK_TOOLS_BENCH_BARE_RING_H_
#define SMCSOCK_TOOLS_BENCH_BARE_RING_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/sys.h"
#include "tools/bench/job.h"

namespace smcsock::bench {

// Two cache lines, because processors fetch them in pairs.
inline constexpr size_t kApart = 128;

// For ping-pong. Each cache line carries its own sequence number and the reader
// polls a message's two lines together, so a message costs one round of
// transfers. One message is in flight, so there is no flow control.
class SlotRing {
 public:
  void Write(std::span<const std::byte> message) {
    const uint64_t number = ++written_;
    for (size_t i = 0; Line & line : slots_[number % kSlots]) {
      std::memcpy(line.half.data(), &message[kHalf * i++], kHalf);
      line.number.store(number, std::memory_order_release);
    }
  }

  void Read(std::span<std::byte> message) {
    const uint64_t number = ++read_;
    const auto& [first, second] = slots_[number % kSlots];
    while (first.number.load(std::memory_order_acquire) +
               second.number.load(std::memory_order_acquire) !=
           2 * number) {
      sys::Relax();
    }
    std::memcpy(message.data(), first.half.data(), kHalf);
    std::memcpy(&message[kHalf], second.half.data(), kHalf);
  }

 private:
  static constexpr size_t kSlots = 64;
  static constexpr size_t kHalf = kSmallMessage / 2;
  struct alignas(64) Line {
    std::array<std::byte, kHalf> half;
    std::atomic<uint64_t> number;
  };

  alignas(kApart) uint64_t written_;
  alignas(kApart) uint64_t read_;
  alignas(kApart) std::array<std::array<Line, 2>, kSlots> slots_;
};

// For streams of messages whose size divides the capacity. Each end caches the
// other's cursor, and pauses between looks at it, so that the cursors cross
// cores once for a batch of messages.
class CursorRing {
 public:
  void Write(std::span<const std::byte> message) {
    const uint64_t end = writer_.position + message.size();
    while (end - writer_.other > kCapacity) Look(consumed_, writer_);
    asm volatile("prefetchw %0" : : "m"(bytes_[(end + kAhead) % kCapacity]));
    Copy(&bytes_[writer_.position % kCapacity], message.data(), message.size());
    produced_.store(writer_.position = end, std::memory_order_release);
  }

  void Read(std::span<std::byte> message) {
    const uint64_t end = reader_.position + message.size();
    while (reader_.other < end) Look(produced_, reader_);
    if (reader_.other - end > kAhead) {
      __builtin_prefetch(&bytes_[(end + kAhead) % kCapacity]);
    }
    Copy(message.data(), &bytes_[reader_.position % kCapacity], message.size());
    consumed_.store(reader_.position = end, std::memory_order_release);
  }

 private:
  static constexpr size_t kCapacity = size_t{1} << 20;
  static constexpr size_t kAhead = 512;  // Prefetching pays for small messages.
  static constexpr int kPauses = 32;
  struct End {
    uint64_t position;
    uint64_t other;
  };

  static void Look(const std::atomic<uint64_t>& cursor, End& end) {
    for (int i = 0; i < kPauses; ++i) sys::Relax();
    end.other = cursor.load(std::memory_order_acquire);
  }

  static void Copy(std::byte* to, const std::byte* from, size_t size) {
    if (size == kSmallMessage) {
      std::memcpy(to, from, kSmallMessage);  // Inline.
    } else {
      std::memcpy(to, from, size);
    }
  }

  alignas(kApart) End writer_;
  alignas(kApart) End reader_;
  alignas(kApart) std::atomic<uint64_t> produced_;
  alignas(kApart) std::atomic<uint64_t> consumed_;
  alignas(4096) std::array<std::byte, kCapacity> bytes_;
};

struct BareRings {
  CursorRing stream;
  SlotRing requests;
  SlotRing replies;
};

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_BARE_RING_H_
