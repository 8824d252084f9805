// No packet may make the parser read outside it, loop, or invent a payload.

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "smc/socket/syn/segment.h"

namespace {

void Check(smcsock::Bytes packet) {
  const auto segment = smcsock::syn::ParsePacket(packet);
  if (segment && segment->payload > UINT16_MAX) std::abort();
  (void)smcsock::syn::ParseEthernetFrame(packet);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> packet(data, data + size);
  Check(std::as_bytes(std::span(packet)));
  if (size < 10) return 0;
  // Again as TCP in IPv4, so that it gets further.
  packet[0] = 0x45;
  packet[9] = 6;
  Check(std::as_bytes(std::span(packet)));
  return 0;
}
