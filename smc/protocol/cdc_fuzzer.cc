// Any CDC message must survive a round trip, and any cursor in it must measure
// without overflow to the place that it names.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/settings.h"
#include "smc/protocol/cdc.h"

namespace smcsock {
namespace {

void Fuzz(Bytes input) {
  wr::Message message{};
  std::copy_n(input.begin(), std::min(input.size(), message.size()),
              message.begin());
  const Cdc cdc = Cdc::Decode(message);
  if (Cdc::Decode(cdc.Encode()).Encode() != cdc.Encode()) std::abort();

  // Reserved bytes supply the receiver's own position.
  const uint64_t position = GetField<8>(message, 32);
  for (const uint64_t size : {kMinRingSize, kMaxRingSize}) {
    for (const Cursor cursor : {cdc.producer, cdc.consumer}) {
      const Cursor found =
          Cursor::At(position + cursor.DistanceFrom(position, size), size);
      if (cursor.offset < size &&
          (found.wraps != cursor.wraps || found.offset != cursor.offset)) {
        std::abort();
      }
    }
  }
}

}  // namespace
}  // namespace smcsock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::Fuzz(std::as_bytes(std::span(data, size)));
  return 0;
}
