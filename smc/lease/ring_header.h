// The first page of a ring. The peer can write all of it, so every word is
// read once and checked. Words are little-endian.

#ifndef SMCSOCK_SMC_LEASE_RING_HEADER_H_
#define SMCSOCK_SMC_LEASE_RING_HEADER_H_

#include <atomic>
#include <cstdint>

#include "linkgroup/ring_pool.h"

namespace smcsock {

struct RingHeader {
  // Two cache lines, because processors fetch them in pairs.
  static constexpr size_t kApart = 128;

  // In `consumed`: it will not move again.
  static constexpr uint64_t kCutBit = uint64_t{1} << 63;

  // In `interest`.
  static constexpr uint32_t kWantsEvent = 1;  // Send solicited CDCs.
  static constexpr uint32_t kWantsFutex = 2;  // A thread sleeps on this word.
  static constexpr uint32_t kReaderCut = 4;   // Spares the writer `consumed`.
  static constexpr uint32_t kWakeCount = 8;   // The rest counts wake-ups.

  // Set by the writer. Without mapped rings, only when it is out of credit.
  alignas(kApart) std::atomic<uint64_t> produced;

  // Set by the writer, rarely.
  alignas(kApart) std::atomic<uint64_t> start;  // The TCP offset, plus one.
  std::atomic<uint64_t> reverse_consumed;       // Of the opposite ring.
  std::atomic<uint32_t> resent;

  // The rest is for mapped rings only.
  alignas(kApart) std::atomic<uint64_t> consumed;

  // Read on every write, and seldom changed.
  alignas(kApart) std::atomic<uint32_t> interest;
  // Set by the writer when it stops sending CDCs; cleared by the reader when it
  // needs one.
  std::atomic<uint32_t> coalescing;
};
static_assert(sizeof(RingHeader) <= linkgroup::kRingHeaderSize);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_RING_HEADER_H_
