// Whatever Llc::Decode accepts must encode to bytes that decode to the same.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "linkgroup/llc.h"

namespace smcsock::linkgroup {
namespace {

void Check(Bytes input) {
  const std::optional<Llc> llc = Llc::Decode(input);
  if (!llc) return;
  const wr::Message wire = llc->Encode();
  const std::optional<Llc> again = Llc::Decode(wire);
  if (!again || again->Encode() != wire) std::abort();
}

void Fuzz(Bytes input) {
  Check(input);
  // Again with the right length, so that random input gets further.
  wr::Message framed{};
  std::copy_n(input.begin(), std::min(input.size(), framed.size()),
              framed.begin());
  PutField<1>(framed, 1, framed.size());
  Check(framed);
}

}  // namespace
}  // namespace smcsock::linkgroup

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::linkgroup::Fuzz(std::as_bytes(std::span(data, size)));
  return 0;
}
