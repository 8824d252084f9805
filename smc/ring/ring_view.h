// A ring in memory: its header, and data that wraps around.
//
// A mapped ring grows in place. Its writer lays the unread bytes out anew, and
// leaves their old copies alone until they have been read. So a view serves for
// every position that was produced before the view was taken.

#ifndef SMCSOCK_SMC_RING_RING_VIEW_H_
#define SMCSOCK_SMC_RING_RING_VIEW_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "smc/ring/ring_header.h"

namespace smcsock {

struct RingView {
  // `memory` starts with the header, and `size` is a power of two.
  static RingView At(std::byte* memory, size_t size, size_t capacity) {
    return {reinterpret_cast<RingHeader*>(memory),
            memory + linkgroup::kRingHeaderSize, size, capacity};
  }

  // For the header: the base's low half, and then the size.
  uint64_t shape() const { return base << 32 | size; }
  // The ring as its writer has it now. A size that does not fit is ignored.
  RingView Latest() const {
    const uint64_t word = header->shape.load(std::memory_order_acquire);
    const size_t grown = static_cast<uint32_t>(word);
    if (grown <= size || grown > capacity) [[likely]] {
      return *this;
    }
    return {header, data, grown, capacity, word >> 32};
  }

  // Up to `most` contiguous bytes from `position`.
  MutableBytes Span(uint64_t position, size_t most) const {
    const size_t offset = (position - base) & (size - 1);
    return {data + offset, std::min(most, size - offset)};
  }

  RingHeader* header = nullptr;
  std::byte* data = nullptr;
  size_t size = 0;
  size_t capacity = 0;  // How much of `data` exists.
  uint64_t base = 0;    // A position that lies at the start of `data`.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_RING_VIEW_H_
