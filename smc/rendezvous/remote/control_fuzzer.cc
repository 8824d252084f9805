// Plays a stranger to the handshake, and a faulty network to the channel.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "smc/rendezvous/remote/handshake.h"
#include "smc/rendezvous/remote/signed_channel.h"
#include "smc/rendezvous/remote/test_wire.h"

namespace smcsock::remote {
namespace {

using Result = SignedChannel::Result;
constexpr key::Key kKey = {1};

void Require(bool condition) {
  if (!condition) std::abort();
}

// No input proves the key, with or without a good hello before it.
void TryHandshake(std::string_view prefix, std::string_view input) {
  TestWire wire;
  Handshake handshake(wire.TakeSocket(), kKey, Role::kOpener, {});
  for (const std::string_view part : {prefix, input}) {
    wire.Write(part);
    Require(handshake.Step() == nullptr);
  }
}

// Of a genuine frame followed by `input`, only that frame is delivered.
void TryChannel(std::string_view input) {
  const std::string_view text = input.substr(0, linkgroup::kMaxControlMessage);
  TestWire from;
  TestWire to;
  SignedChannel sender(from.TakeSocket(), kKey, {});
  SignedChannel receiver(to.TakeSocket(), {}, kKey);
  Require(sender.Send(AsBytes(text), -1) == Result::kDone);
  to.Write(from.Read());
  to.Write(input);

  linkgroup::ControlMessage message;
  Require(receiver.Receive(message) == Result::kDone);
  Require(AsText(message.bytes()) == text);
  Require(receiver.Receive(message) != Result::kDone);
}

}  // namespace
}  // namespace smcsock::remote

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace remote = smcsock::remote;
  remote::Require(remote::LoadMac());
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  remote::TryHandshake("", input);
  remote::TryHandshake("SMCK\1\377\2", input);
  remote::TryChannel(input);
  return 0;
}
