// What the two ends of an shm link share: a queue pair's receive queue, and the
// grants that name memory. Either end may write anything here at any time.

#ifndef SMCSOCK_WR_SHM_LAYOUT_H_
#define SMCSOCK_WR_SHM_LAYOUT_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/mapping.h"
#include "wr/types.h"

namespace smcsock::wr::shm {

inline constexpr uint32_t kMaxSendSize = 56;
inline constexpr uint32_t kMaxQueueDepth = 1 << 14;
inline constexpr size_t kMaxRegionSize = size_t{32} << 20;

// One send. Sends are numbered from 1, and number n goes in slot n modulo the
// slot count, so the receiver finds it by watching that one cache line.
struct alignas(kCacheLine) Slot {
  static constexpr uint64_t Header(uint32_t number, Psn psn, uint32_t length) {
    return uint64_t{number} << 32 | psn.value() << 8 | length;
  }
  static constexpr uint32_t NumberIn(uint64_t header) { return header >> 32; }
  static constexpr Psn PsnIn(uint64_t header) { return Psn(header >> 8); }
  static constexpr uint32_t LengthIn(uint64_t header) { return header & 0xff; }

  // Stored last, with release; the receiver loads it with acquire.
  std::atomic<uint64_t> header;
  std::array<std::byte, kMaxSendSize> payload;
};
static_assert(sizeof(Slot) == kCacheLine);

// Spares the usual 44 bytes a call to memcpy. `length` <= kMaxSendSize.
inline void CopyPayload(std::byte* to, const std::byte* from, uint32_t length) {
  constexpr uint32_t kChunk = 32;
  if (length >= kChunk) [[likely]] {
    std::memcpy(to, from, kChunk);
    std::memcpy(to + length - kChunk, from + length - kChunk, kChunk);
  } else if (length > 0) {
    std::memcpy(to, from, length);
  }
}

enum ArmState : uint32_t { kDisarmed, kArmedSolicited, kArmedAny };

// The door says whom a QP in RTR or RTS listens to, and is 0 in other states.
inline constexpr uint64_t kDoorWritable = 2;
constexpr uint64_t DoorFor(Qpn sender, Psn first) {
  return uint64_t{static_cast<uint32_t>(sender)} << 32 | first.value() << 8 | 1;
}

// The slots follow. The fields are two lines apart because cores fetch lines in
// pairs.
struct QueueHeader {
  // Disarms, if a completion of this kind is due an event.
  bool TakeArm(bool solicited) {
    const uint32_t state = arm.load(std::memory_order_relaxed);
    if (state == kDisarmed) [[likely]] {
      return false;
    }
    return (solicited || state == kArmedAny) &&
           arm.exchange(kDisarmed, std::memory_order_relaxed) != kDisarmed;
  }

  // Receives posted so far. The sender looks only when it has used them all.
  alignas(2 * kCacheLine) std::atomic<uint32_t> posted;

  // The sender stores a slot, fences, and loads these. The receiver stores
  // these, fences, and loads the slots. So one of them sees the other.
  alignas(2 * kCacheLine) std::atomic<uint64_t> door;
  std::atomic<uint32_t> arm;
};

constexpr size_t QueueSize(uint32_t slot_count) {
  return sizeof(QueueHeader) + slot_count * sizeof(Slot);
}

// A mapped queue. The slot count is a power of two.
class QueueView {
 public:
  QueueView() = default;
  QueueView(std::byte* memory, uint32_t slot_count)
      : header_(reinterpret_cast<QueueHeader*>(memory)),
        mask_(slot_count - 1) {}

  explicit operator bool() const { return header_ != nullptr; }
  QueueHeader& header() const { return *header_; }
  uint32_t slot_count() const { return mask_ + 1; }
  Slot& slot(uint64_t number) const {
    return reinterpret_cast<Slot*>(header_ + 1)[number & mask_];
  }

 private:
  QueueHeader* header_ = nullptr;
  uint32_t mask_ = 0;
};

// MemoryGrant::data, in host order.
struct GrantBody {
  enum class Kind : uint32_t {
    kRegion = 1,
    kRegionGone,
    kQueue,
    kQueueGone,  // And its doorbell with it.
    kDoorbell,   // Comes with a socket that rings a queue's CQ.
  };
  // Changes whenever anything in this file does.
  static constexpr uint32_t kLayoutVersion = 2;

  uint32_t version = kLayoutVersion;
  Kind kind{};
  uint32_t key = 0;   // The rkey, or the QP number.
  uint32_t size = 0;  // A region's bytes, or a queue's slots.
  Gid gid{};          // A queue's device.
};

// Remote addresses are made up, so that they tell nothing of our address space.
constexpr uint64_t RegionAddress(uint32_t key) { return uint64_t{key} << 32; }

}  // namespace smcsock::wr::shm

#endif  // SMCSOCK_WR_SHM_LAYOUT_H_
