#include "smc/socket/syn/credit.h"

#include <algorithm>

namespace smcsock::syn {
namespace {

constexpr uint8_t kLoopbackBit = 0x80;

bool IsLoopback(const Endpoint& endpoint) {
  constexpr size_t kFirstV4Byte = 12;
  constexpr uint8_t kLoopbackNet = 127;
  constexpr std::array<uint8_t, 16> kV6 = {0, 0, 0, 0, 0, 0, 0, 0,
                                           0, 0, 0, 0, 0, 0, 0, 1};
  return endpoint.IsV4() ? endpoint.address[kFirstV4Byte] == kLoopbackNet
                         : endpoint.address == kV6;
}

// A loopback address leads to another namespace only by a published port.
int Initial(uint8_t key) {
  return (key & kLoopbackBit) != 0 ? Credit::kForMiss : Credit::kFull;
}

}  // namespace

uint8_t Credit::KeyOf(const Endpoint& destination) {
  uint32_t hash = destination.port;
  for (const uint8_t byte : destination.address) hash = hash * 31 + byte;
  return hash % 127 | (IsLoopback(destination) ? kLoopbackBit : 0);
}

bool Credit::Spend(uint8_t key) {
  const int8_t change = change_[key];
  if (Initial(key) + change <= 0) return false;
  change_[key] = static_cast<int8_t>(change - 1);
  return true;
}

void Credit::Raise(uint8_t key, int least) {
  change_[key] =
      static_cast<int8_t>(std::max<int>(change_[key], least - Initial(key)));
}

}  // namespace smcsock::syn
