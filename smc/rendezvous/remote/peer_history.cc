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
    {64, kSecond, 16 * kSecond},
    {1, kSecond, 8 * kSecond},
    {1, kSecond, 16 * kSecond},
    {1, 2 * kSecond, 600 * kSecond},
    {1, 60 * kSecond, 960 * kSecond},
});

// A host that we have met is more likely to have a passing fault. Its pause
// stays short for this many silences.
constexpr uint16_t kGrace = 16;
constexpr Nanos kFindingTime = 120 * kSecond;

bool ConcernsLinks(Setback setback) {
  return setback == Setback::kNoLink || setback == Setback::kLossy;
}

}  // namespace

bool PeerHistory::Entry::Covers(const Endpoint& other) const {
  return peer.address == other.address &&
         (peer.port == 0 || peer.port == other.port);
}

Reason PeerHistory::Obstacle(const Endpoint& peer, Nanos now) const {
  for (const Entry& entry : entries_) {
    if (now >= entry.until || !entry.Covers(peer)) continue;
    const Reason finding = LastFinding(peer, now);
    return entry.reason == Reason::kNoAnswer && finding != Reason::kNone
               ? finding
               : entry.reason;
  }
  return Reason::kNone;
}

Reason PeerHistory::LastFinding(const Endpoint& peer, Nanos now) const {
  const auto* finding = std::ranges::find(findings_, peer, &Finding::peer);
  return finding != findings_.end() && now < finding->until ? finding->reason
                                                            : Reason::kNone;
}

PeerHistory::Entry& PeerHistory::EntryFor(const Endpoint& peer,
                                          Setback setback) {
  const Endpoint subject{
      peer.address, setback == Setback::kNotProbed ? peer.port : uint16_t{0}};
  auto* entry = std::ranges::find_if(entries_, [&](const Entry& each) {
    return each.peer == subject && each.setback == setback;
  });
  if (entry == entries_.end()) {
    entry = std::ranges::min_element(entries_, {}, &Entry::until);
    *entry = {.peer = subject, .setback = setback};
  }
  return *entry;
}

void PeerHistory::NoteSetback(const Endpoint& peer, Setback setback,
                              Reason reason, Nanos now) {
  if (setback == Setback::kNotOffered || setback == Setback::kRefused) {
    for (Entry& each : entries_) {  // The host has answered.
      if (each.setback == Setback::kUnreachable && each.Covers(peer))
        each.pause = 0;
    }
  }
  if (reason != Reason::kNoAnswer) {
    auto* finding = std::ranges::find(findings_, peer, &Finding::peer);
    if (finding == findings_.end()) {
      finding = std::ranges::min_element(findings_, {}, &Finding::until);
    }
    *finding = {peer, reason, now + kFindingTime};
  }
  Entry& entry = EntryFor(peer, setback);
  // Attempts that ran side by side fail together, and count once.
  if (now < entry.until) return;
  // Links that have worked for longer than the last pause start afresh.
  if (ConcernsLinks(setback) && now - entry.until > entry.pause + kFindingTime)
    entry.pause = 0;
  entry.reason = reason;
  entry.until = now;
  const Policy& policy = kPolicies[static_cast<size_t>(setback)];
  if (++entry.run < policy.run) return;
  entry.run = 0;
  if (entry.grace > 0) {
    --entry.grace;
    entry.pause = 0;
  }
  entry.pause =
      std::clamp(2 * entry.pause, policy.first_pause, policy.longest_pause);
  entry.until += entry.pause;
}

void PeerHistory::NoteSuccess(const Endpoint& peer, Nanos now) {
  for (Entry& entry : entries_) {
    if (entry.Covers(peer) && !ConcernsLinks(entry.setback)) entry = {};
  }
  for (Finding& finding : findings_) {
    if (finding.peer.address == peer.address) finding = {};
  }
  Entry& entry = EntryFor(peer, Setback::kUnreachable);
  entry.grace = kGrace;
  entry.until = now;
}

}  // namespace smcsock::remote
