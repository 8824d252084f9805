// A ring in memory: its header, and data that wraps around.

#ifndef SMCSOCK_SMC_RING_RING_VIEW_H_
#define SMCSOCK_SMC_RING_RING_VIEW_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "smc/ring/ring_header.h"

namespace smcsock {

struct RingView {
  // `memory` starts with the header, and `size` is a power of two.
  static RingView At(std::byte* memory, size_t size) {
    return {reinterpret_cast<RingHeader*>(memory),
            memory + linkgroup::kRingHeaderSize, size};
  }

  // Up to `most` contiguous bytes from `position`.
  MutableBytes Span(uint64_t position, size_t most) const {
    const size_t offset = position & (size - 1);
    return {data + offset, std::min(most, size - offset)};
  }

  RingHeader* header = nullptr;
  std::byte* data = nullptr;
  size_t size = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_RING_VIEW_H_
