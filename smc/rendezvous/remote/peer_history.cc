#include "smc/rendezvous/remote/peer_history.h"

#include <algorithm>
#include <cstddef>

namespace smcsock::remote {
namespace {

struct Policy {
  uint16_t run;  // How many setbacks earn a pause.
  Nanos first_pause;
  Nanos longest_pause;
};

// Indexed by Setback.
constexpr auto kPolicies = std::to_array<Policy>({
    {1, 4 * kSecond, 600 * kSecond},
    {64, kSecond, kSecond},
    {1, kSecond, 8 * kSecond},
    {1, kSecond, 16 * kSecond},
});

}  // namespace

bool PeerHistory::Entry::Covers(const Endpoint& other) const {
  return peer.address == other.address &&
         (peer.port == 0 || peer.port == other.port);
}

Reason PeerHistory::Obstacle(const Endpoint& peer, Nanos now) const {
  for (const Entry& entry : entries_) {
    if (now < entry.until && entry.Covers(peer)) return entry.reason;
  }
  return Reason::kNone;
}

void PeerHistory::NoteSetback(const Endpoint& peer, Setback setback,
                              Reason reason, Nanos now) {
  const Endpoint subject{
      peer.address, setback == Setback::kNotProbed ? peer.port : uint16_t{0}};
  auto* entry = std::ranges::find_if(entries_, [&](const Entry& each) {
    return each.peer == subject && each.setback == setback;
  });
  if (entry == entries_.end()) {
    entry = std::ranges::min_element(entries_, {}, &Entry::until);
    *entry = {.peer = subject, .setback = setback};
  }
  // Attempts that ran side by side fail together, and count once.
  if (now < entry->until) return;
  entry->reason = reason;
  entry->until = now;
  const Policy& policy = kPolicies[static_cast<size_t>(setback)];
  if (++entry->run < policy.run) return;
  entry->run = 0;
  entry->pause =
      std::clamp(2 * entry->pause, policy.first_pause, policy.longest_pause);
  entry->until += entry->pause;
}

void PeerHistory::NoteMeeting(const Endpoint& peer) {
  for (Entry& entry : entries_) {
    if (entry.Covers(peer)) entry = {};
  }
}

}  // namespace smcsock::remote
