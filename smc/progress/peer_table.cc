#include "smc/progress/peer_table.h"

#include <algorithm>
#include <utility>

#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/progress/cpu_quota.h"
#include "smc/progress/ring_budget.h"
#include "smc/rendezvous/socket_owner.h"
#include "smc/wait/spinner.h"

namespace smcsock {
namespace {

// A peer that has owed an answer for this long gets no more guesses.
constexpr Nanos kGuessPatience = kSecond;
// An acceptor that has seen no new offer for this long stops looking.
constexpr Nanos kOfferLife = 50 * kMillisecond;
constexpr ptrdiff_t kMostPeersPerSocket = 4;
// A group needs a channel and two links, and a few more for a moment.
constexpr int kDescriptorsPerGroup = 8;

// It outlives the thread, so that smcctl never sees an id twice.
constinit uint32_t last_peer_id = 0;

}  // namespace

PeerTable::PeerTable(Reactor& reactor, ownership::OwnerId owner)
    : reactor_(reactor), owner_(owner), process_id_(sys::Random64()) {}

Reason PeerTable::Obstacle(const Candidate& origin) const {
  if (PrivateFd::Spare() < kDescriptorsPerGroup) return Reason::kNoDescriptors;
  // A bad peer could answer every probe, and leave the others no descriptor.
  const ptrdiff_t count = std::ranges::count_if(peers_, [&](const auto& entry) {
    return entry.second.origin().end.inode == origin.end.inode;
  });
  return count < kMostPeersPerSocket ? Reason::kNone : Reason::kNegotiating;
}

Peer& PeerTable::Add(FoundPeer found, const Candidate& origin, Nanos now) {
  if (found.traits.shares_memory && liveness_ == nullptr) {
    liveness_ = OwnLiveness::Create();
  }
  if (peers_.empty()) Spinner::has_quota = HasCpuQuota(CountCores());
  const Peer::Shared shared{.reactor = reactor_,
                            .budget = CurrentRingBudget(now),
                            .leases = leases_,
                            .offered = offered_,
                            .owner = owner_,
                            .process_id = process_id_,
                            .liveness = liveness_.get()};
  const PeerId id{++last_peer_id};
  return peers_.try_emplace(id, shared, id, std::move(found), origin, now)
      .first->second;
}

Peer* PeerTable::Find(PeerId id) {
  const auto found = peers_.find(id);
  return found != peers_.end() ? &found->second : nullptr;
}

Peer* PeerTable::Guess(const Endpoint& acceptor, std::span<const PeerId> tried,
                       Nanos now) {
  for (auto& [id, peer] : peers_) {
    if (peer.Responsive(now, kGuessPatience) &&
        peer.exchanges().HasServed(acceptor) &&
        std::ranges::count(tried, id) == 0) {
      return &peer;
    }
  }
  return nullptr;
}

Peer& PeerTable::Merge(Peer& added, Nanos now) {
  for (auto& [id, peer] : peers_) {
    // The process has just shown that it runs, so it gets more patience.
    if (id < added.id() &&
        peer.Responsive(now, ClcExchange::kNegotiationTime) &&
        peer.IsSameProcess(added)) {
      added.Close(Reason::kIdle, now);
      return peer;
    }
  }
  return added;
}

bool PeerTable::Offer(const Candidate& candidate, Peer* also, Nanos now) {
  // A Bind names only a tuple, so one that is still queued for an earlier
  // connection from this port would be taken for this one's.
  ReceiveShared(now);
  offered_.Sweep([this](const FourTuple& tuple) {
    for (const auto& [id, peer] : peers_) peer.WithdrawOffer(tuple);
  });
  bool any = false;
  for (auto& [id, peer] : peers_) {
    if (&peer == also || peer.exchanges().HasServed(candidate.end.there())) {
      any |= peer.Offer(candidate, now);
    }
  }
  if (any) offered_.Add(candidate);
  return any;
}

bool PeerTable::HasRecentOffers(Nanos now) {
  for (const auto& [id, peer] : peers_) {
    if (peer.TakeNewOffers()) last_offer_ = now;
  }
  return now - last_offer_ < kOfferLife;
}

bool PeerTable::Answer(const Candidate& candidate, Nanos now) {
  return std::ranges::any_of(
      peers_, [&](auto& entry) { return entry.second.Answer(candidate, now); });
}

void PeerTable::ReceiveShared(Nanos now) {
  for (auto& [id, peer] : peers_) peer.ReceiveShared(now);
}

void PeerTable::Recycle(Nanos now) {
  for (auto& [id, peer] : peers_) peer.Recycle(now);
}

bool PeerTable::MayOffer() const {
  return std::ranges::any_of(peers_, [](const auto& entry) {
    return entry.second.origin().end.is_opener;
  });
}

bool PeerTable::MayAnswer() const {
  return std::ranges::any_of(peers_, [](const auto& entry) {
    return !entry.second.origin().end.is_opener &&
           entry.second.has_shared_channel();
  });
}

bool PeerTable::WithLease(LeaseId id,
                          absl::FunctionRef<bool(LeaseHandle&)> action) {
  const auto found = leases_.places().find(id);
  return found != leases_.places().end() &&
         Find(found->second.peer)->WithLease(found->second.wire_id, action);
}

void PeerTable::WatchLink(const std::shared_ptr<linkgroup::Link>& link) {
  for (auto& [id, peer] : peers_) peer.WatchLink(link);
}

void PeerTable::FailLinks() {
  for (auto& [id, peer] : peers_) peer.FailLinks();
}

void PeerTable::Clear(Nanos now) {
  for (auto& [id, peer] : peers_) peer.Close(Reason::kSandbox, now);
  CollectReports();
  peers_.clear();
  SocketFinder::CloseKept();
  PublishRingBudget();
}

Nanos PeerTable::Maintain(Nanos now) {
  // An exchange that lacks memory must see the spares freed before it retries.
  CollectReports();
  Nanos next = kNever;
  for (auto& [id, peer] : peers_) next = std::min(next, peer.Maintain(now));
  CollectReports();
  std::erase_if(peers_, [](const auto& entry) { return entry.second.over(); });
  if (peers_.empty()) SocketFinder::CloseKept();
  PublishRingBudget();
  return next;
}

void PeerTable::CollectReports() {
  bool short_of_rings = false;
  for (auto& [id, peer] : peers_) {
    const PeerReport report = peer.TakeReport();
    short_of_rings |= report.short_of_rings;
    report_.outcomes.insert(report_.outcomes.end(), report.outcomes.begin(),
                            report.outcomes.end());
  }
  if (!short_of_rings) return;
  for (auto& [id, peer] : peers_) peer.FreeSpareRings(Now());
  report_.short_of_rings = true;
}

PeerReport PeerTable::TakeReport() {
  CollectReports();
  return std::exchange(report_, {});
}

bool PeerTable::dirty() const {
  return std::ranges::any_of(
      peers_, [](const auto& entry) { return entry.second.dirty(); });
}

}  // namespace smcsock
