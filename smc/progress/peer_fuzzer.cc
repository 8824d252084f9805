// Two honest peers talk, while the input drops, repeats, alters and forges
// their control messages. Whatever they are told, both must come to an end, and
// give back every ring and descriptor.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>

#include "smc/progress/ring_budget.h"
#include "smc/progress/test_peers.h"
#include "smc/protocol/notice.h"
#include "smc/socket/hand_back.h"

namespace smcsock {
namespace {

using linkgroup::ControlMessage;
using Side = TestPeers::Side;

constexpr int kMostActions = 256;

void Require(bool condition) {
  if (!condition) std::abort();
}

class Fuzzer {
 public:
  explicit Fuzzer(std::span<const uint8_t> input)
      : input_(input), peers_(sockets_[0], /*mapped=*/Take() % 2 == 0) {}

  void Run() {
    // Most inputs start well into the protocol, which chance would rarely
    // reach.
    for (int rounds = Take() % 12; rounds > 0; --rounds) {
      Converse();
      Propose(sockets_[0]);
    }
    for (int i = 0; i < kMostActions && !input_.empty(); ++i) {
      const uint8_t choice = Take();
      choice % 2 == 0 ? Act(choice / 2, peers_.client, peers_.server)
                      : Act(choice / 2, peers_.server, peers_.client);
      peers_.Turn();
    }
    for (Side* side : {&peers_.client, &peers_.server}) {
      side->channel.inbox.clear();
      side->channel.ended = true;
    }
    peers_.Turn();
    peers_.now += Peer::kDrainTime;
    peers_.Turn();
    for (const Side* side : {&peers_.client, &peers_.server}) {
      const Peer* peer = peers_.Get(*side);
      Require(peer == nullptr || peer->state() == Peer::State::kClosed);
    }
  }

 private:
  uint8_t Take() {
    if (input_.empty()) return 0;
    return std::exchange(input_, input_.subspan(1)).front();
  }

  void Converse() {
    TestPeers::Deliver(peers_.client, peers_.server);
    TestPeers::Deliver(peers_.server, peers_.client);
    peers_.Turn();
  }

  void Propose(TestSockets& sockets) {
    Peer* client = peers_.Get(peers_.client);
    if (client != nullptr && client->Responsive(peers_.now, kSecond) &&
        client->exchanges().size() <=
            static_cast<size_t>(&sockets - sockets_.data())) {
      static_cast<void>(client->Propose(sockets.End(true), peers_.now));
    }
  }

  void Act(int action, Side& from, Side& to) {
    auto& sent = from.channel.sent;
    auto& inbox = to.channel.inbox;
    switch (action % 10) {
      case 0:
        return Converse();
      case 1:
        return Propose(sockets_[Take() % sockets_.size()]);
      case 2:  // Alters one byte.
        if (!sent.empty()) {
          ControlMessage& message = sent[Take() % sent.size()];
          const size_t at = Take() % message.size;
          message.data[at] = std::byte{Take()};
        }
        TestPeers::Deliver(from, to);
        return;
      case 3:  // Forges a notice for a likely lease.
        inbox.push_back(
            Notice{.type = static_cast<Notice::Type>(
                       static_cast<int>(Notice::Type::kClc) + Take() % 16),
                   .id = Take() % 4U}
                .Encode());
        inbox.back().data[9 + Take() % 11] = std::byte{Take()};
        return;
      case 4:  // Delivers one message early, and leaves it to be repeated.
        if (!sent.empty()) {
          const ControlMessage& message = sent[Take() % sent.size()];
          inbox.push_back({message.data, message.size});
        }
        return;
      case 5:
        if (!sent.empty()) sent.pop_front();
        return;
      case 6:  // Forges anything.
        inbox.push_back({.size = Take()});
        std::generate_n(inbox.back().data.begin(), inbox.back().size,
                        [this] { return std::byte{Take()}; });
        return;
      case 7:
        peers_.now += Take() * 50 * kMillisecond;
        return;
      case 8:
        return BeginHandBack(sockets_[Take() % sockets_.size()].opener,
                             Socket::Need::kEndNow, Reason::kRequested);
      default:
        to.channel.ended = true;
    }
  }

  std::span<const uint8_t> input_;
  std::array<TestSockets, 2> sockets_;
  TestPeers peers_;
};

void Fuzz(std::span<const uint8_t> input) {
  Fuzzer(input).Run();
  Require(CurrentRingBudget(Now()).used == 0);
  // The first run opens the published state, which stays.
  static const int spare = PrivateFd::Spare();
  Require(PrivateFd::Spare() == spare);
}

}  // namespace
}  // namespace smcsock

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smcsock::Fuzz({data, size});
  return 0;
}
