// Connection data control: the message that announces a connection's cursors.

#ifndef SMCSOCK_SMC_PROTOCOL_CDC_H_
#define SMCSOCK_SMC_PROTOCOL_CDC_H_

#include <bit>
#include <cstdint>

#include "base/bytes.h"
#include "linkgroup/link.h"
#include "wr/messenger.h"

namespace smcsock {

// A place in a ring, as the wire has it. In memory a place is a count of the
// bytes that have passed through the ring, which never wraps.
struct Cursor {
  // `size` is a power of two.
  static Cursor At(uint64_t position, uint64_t size) {
    return {static_cast<uint32_t>(position >> std::countr_zero(size)),
            static_cast<uint32_t>(position & (size - 1))};
  }
  // How far this is beyond `position`; negative if it is behind.
  int64_t DistanceFrom(uint64_t position, uint64_t size) const {
    const Cursor base = At(position, size);
    return static_cast<int32_t>(wraps - base.wraps) *
               static_cast<int64_t>(size) +
           offset - base.offset;
  }

  uint32_t wraps = 0;  // SMC-R's 16 bits, and the reserved 16 before them.
  uint32_t offset = 0;
};

// While it is on, writes move only the header's cursor, and send no CDC.
enum class Coalescing : uint8_t { kAsBefore, kOn, kOff };

struct Cdc {
  // `bytes` is a whole message; every value of every field is well formed.
  static Cdc Decode(Bytes bytes) {
    const auto word = [bytes](size_t at) {
      return static_cast<uint32_t>(GetField<4>(bytes, at));
    };
    return {static_cast<uint16_t>(GetField<2>(bytes, 2)),
            linkgroup::Token{word(linkgroup::kCdcTokenOffset)},
            {word(8), word(12)},
            {word(16), word(20)},
            static_cast<Coalescing>(GetField<1>(bytes, 26)),
            GetField<1>(bytes, 28) != 0};
  }

  wr::Message Encode() const {
    wr::Message bytes{};
    PutField<1>(bytes, 0, linkgroup::kCdcType);
    PutField<1>(bytes, 1, wr::kMessageSize);
    PutField<2>(bytes, 2, sequence);
    PutField<4>(bytes, linkgroup::kCdcTokenOffset, token);
    PutField<4>(bytes, 8, producer.wraps);
    PutField<4>(bytes, 12, producer.offset);
    PutField<4>(bytes, 16, consumer.wraps);
    PutField<4>(bytes, 20, consumer.offset);
    PutField<1>(bytes, 26, coalescing);
    PutField<1>(bytes, 28, changed);
    return bytes;
  }

  uint16_t sequence = 0;
  linkgroup::Token token{};  // The receiver's.
  Cursor producer;
  Cursor consumer;
  Coalescing coalescing = Coalescing::kAsBefore;
  // A direction has moved to or from the ring: look at the header.
  bool changed = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROTOCOL_CDC_H_
