// Whatever Notice::Decode accepts must encode to bytes that decode to the same.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "smc/protocol/notice.h"

namespace smcsock {
namespace {

void Check(Bytes input) {
  const std::optional<Notice> notice = Notice::Decode(input);
  if (!notice) return;
  const linkgroup::ControlMessage wire = notice->Encode();
  const std::optional<Notice> again = Notice::Decode(wire.bytes());
  if (!again || again->Encode().data != wire.data) std::abort();
}

void Fuzz(Bytes input) {
  Check(input);
  // Again in front of a good CLC message, so that it gets further.
  constexpr size_t kFieldsSize = 11 + FourTuple::kWireSize;
  linkgroup::ControlMessage framed =
      Notice{.type = Notice::Type::kClc}.Encode();
  std::copy_n(input.begin(), std::min(input.size(), kFieldsSize),
              &framed.data[1]);
  Check(framed.bytes());
}

}  // namespace
}  // namespace smcsock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::Fuzz(std::as_bytes(std::span(data, size)));
  return 0;
}
