// Whatever Clc::Decode accepts must encode to bytes that decode to the same.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "smc/protocol/clc.h"

namespace smcsock {
namespace {

using Buffer = std::array<std::byte, Clc::kMaxSize>;

void Check(Bytes input) {
  const std::optional<Clc> clc = Clc::Decode(input);
  if (!clc) return;
  Buffer first{};
  Buffer second{};
  const size_t size = clc->Encode(first);
  const std::optional<Clc> again = Clc::Decode(Bytes(first).first(size));
  if (size != input.size() || !again || again->Encode(second) != size ||
      first != second) {
    std::abort();
  }
}

void Fuzz(Bytes input) {
  Check(input);
  // Again between each type's header and trailer, so that it gets further.
  using enum Clc::Type;
  for (const Clc::Type type : {kProposal, kAccept, kConfirm, kDecline}) {
    Buffer framed{};
    const size_t size = Clc{.type = type}.Encode(framed);
    std::copy_n(input.begin(), std::min(input.size(), size - 12), &framed[8]);
    Check(Bytes(framed).first(size));
  }
}

}  // namespace
}  // namespace smcsock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::Fuzz(std::as_bytes(std::span(data, size)));
  return 0;
}
