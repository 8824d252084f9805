// No message from one who does not know the SYN may pass for a proof.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "smc/rendezvous/shared/proof.h"

namespace smcsock::shared {
namespace {

void Fuzz(Bytes input) {
  static const Identity self = Identity::Create().value_or(Identity{});
  static AcceptorProof accepting;
  static const auto greeting = accepting.Greet(self, {}, {});
  const auto part = [input](size_t size) {
    return input.first(std::min(size, input.size()));
  };
  Verdict verdict{};
  OpenerProof opening;
  (void)opening.Reply(self, {}, {}, part(sizeof(Greeting)));
  if (!greeting || opening.Check(part(sizeof(Verdict))) ||
      accepting.Check(self, part(sizeof(Answer)), {}, verdict)) {
    std::abort();
  }
}

}  // namespace
}  // namespace smcsock::shared

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::shared::Fuzz(std::as_bytes(std::span(data, size)));
  return 0;
}
