// The handshake for one connection: Proposal, Accept, Confirm, or Decline.

#include <algorithm>
#include <bit>
#include <utility>

#include "base/log.h"
#include "base/settings.h"
#include "smc/progress/session.h"
#include "smc/rendezvous/protection.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using linkgroup::Ring;

// The client keeps to the first, and the server enforces the second.
constexpr size_t kProposalsInFlight = 32;
constexpr size_t kMostNegotiations = 2 * kProposalsInFlight;
constexpr size_t kMostServices = 64;
// Each keeps a ring, though it no longer has a connection.
constexpr size_t kMostUnreleased = 256;
constexpr Nanos kMomentsAway = 500 * kMillisecond;
constexpr Nanos kNegotiationTime = 5 * kSecond;

}  // namespace

Reason Candidate::Protection(bool is_local) const {
  SocketPath path;
  {
    const Socket::Locked locked(*socket.socket);
    if (!socket.valid()) return Reason::kShutdown;
    path =
        SocketPath::Of(socket.socket->fd(), end.tuple, end.is_opener, is_local);
  }
  return CheckProtection(path);
}

Reason Session::Propose(const Candidate& candidate) {
  Deal deal{.candidate = candidate, .since = Now()};
  if (const Reason reason = Examine(deal); reason != Reason::kNone)
    return reason;
  negotiating_.insert(next_wire_id_);
  last_change_ = deal.since;
  deals_.emplace(next_wire_id_++, std::move(deal));
  dirty_ = true;
  return Reason::kNone;
}

// Checks the peer's right to the socket, and chooses a ring size.
Reason Session::Examine(Deal& deal) {
  if (unreleased_.size() >= kMostUnreleased) return Reason::kNegotiating;
  if (peer_uid_) {
    const Reason reason = local::Vouch(deal.candidate.end, *peer_uid_);
    if (reason != Reason::kNone) return reason;
  } else if (local::IsLocal(deal.candidate.end)) {
    return Reason::kNoAnswer;
  }
  // A group that carries other connections says nothing about this one.
  if (const Reason reason = deal.candidate.Protection(peer_uid_.has_value());
      reason != Reason::kNone) {
    return reason;
  }
  Socket& socket = *deal.candidate.socket.socket;
  const Socket::Locked locked(socket);
  if (!deal.candidate.socket.valid()) return Reason::kShutdown;
  if (const Reason reason = socket.Obstacle(); reason != Reason::kNone)
    return reason;
  // All of a ring must fit into TCP at a hand-back.
  const size_t capacity =
      std::bit_floor(std::max(tcp::ResendCapacity(socket.fd()), kMinRingSize));
  deal.wanted_size = std::min(socket.trigger().WantedRingSize(), capacity);
  deal.largest_size = settings().ring_size != 0
                          ? 0
                          : std::min(Trigger::kBulkRingSize, capacity);
  return Reason::kNone;
}

bool Session::OnClc(const Notice& notice) {
  if (notice.clc.type == Clc::Type::kProposal) return OnProposal(notice);
  // The rest answer something of ours, which we may have withdrawn.
  if (!negotiating_.contains(notice.id)) return true;
  Deal& deal = deals_[notice.id];
  if (notice.clc.type == Clc::Type::kDecline) {
    const Reason reason = notice.clc.reason;
    // These are as true here as there. kNoAnswer: the peer has no such socket.
    const bool shared =
        reason == Reason::kNoAnswer || reason == Reason::kPeerUid ||
        reason == Reason::kLockedMemory || reason == Reason::kRingBudget ||
        reason == Reason::kNegotiating || reason == Reason::kIpsec ||
        reason == Reason::kTunnel;
    Abandon(notice.id, shared ? reason : Reason::kPeerDeclined);
    return true;
  }
  const bool accept = notice.clc.type == Clc::Type::kAccept;
  if (deal.phase !=
          (accept ? Deal::Phase::kProposed : Deal::Phase::kAccepted) ||
      notice.clc.ring_size > deal.wanted_size) {
    return false;
  }
  deal.peer = notice;
  const Reason reason =
      accept ? OnAccept(notice.id, deal) : Begin(notice.id, deal);
  if (reason != Reason::kNone) Withdraw(notice.id, reason);
  return reason != Reason::kPeerMisbehaved;
}

bool Session::OnProposal(const Notice& notice) {
  if (is_client() || deals_.contains(notice.id) ||
      negotiating_.size() >= kMostNegotiations) {
    return false;
  }
  const std::optional<Candidate> candidate = host_.FindAcceptor(notice.tuple);
  if (!candidate) {
    Decline(notice.id, Reason::kNoAnswer);
    return true;
  }
  // Or one connection could be made to hold many rings.
  if (std::ranges::any_of(negotiating_, [&](uint64_t other) {
        return deals_[other].candidate.end.inode == candidate->end.inode;
      })) {
    Decline(notice.id, Reason::kNegotiating);
    return true;
  }
  Deal deal{.candidate = *candidate, .since = Now(), .peer = notice};
  if (const Reason reason = Examine(deal); reason != Reason::kNone) {
    Decline(notice.id, reason);
    if (reason != Reason::kPeerUid) host_.OnOutcome(candidate->socket, reason);
    return true;
  }
  negotiating_.insert(notice.id);
  last_change_ = deal.since;
  deals_.emplace(notice.id, std::move(deal));
  return true;
}

Reason Session::OnAccept(uint64_t wire_id, Deal& deal) {
  deal.first_contact = deal.peer.clc.first_contact;
  if (deal.first_contact) {
    if (group_.contacted() || (deal.peer.mapped && !MayMap()))
      return Reason::kPeerMisbehaved;
    const Reason reason = group_.CreateFirstLink(deal.peer.mapped, Now());
    if (reason != Reason::kNone) return reason;
  }
  LinkEntry* entry = group_.Find(deal.peer.link_number);
  if (entry == nullptr || entry->link->active() == deal.first_contact) {
    return Reason::kLinkFailed;
  }
  return Prepare(wire_id, deal, *entry);
}

bool Session::MayMap() const { return peer_uid_ && settings().map_rings; }

void Session::Negotiate(Nanos now) {
  // Oldest first. Until first contact is over, one at a time.
  const size_t most = !is_client()               ? kMostNegotiations
                      : group_.Pick() != nullptr ? kProposalsInFlight
                                                 : 1;
  auto next = negotiating_.begin();
  for (size_t busy = 0; busy < most && next != negotiating_.end();) {
    const uint64_t wire_id = *next++;
    Deal& deal = deals_[wire_id];
    const Reason reason = Step(wire_id, deal, now);
    if (reason != Reason::kNone) {
      Withdraw(wire_id, reason);
    } else if (deal.phase != Deal::Phase::kLeased) {
      ++busy;
    }
  }
}

Reason Session::Step(uint64_t wire_id, Deal& deal, Nanos now) {
  if (group_.defunct()) return Reason::kLinkFailed;
  const bool late = now - deal.since > kNegotiationTime;
  if (deal.phase == Deal::Phase::kQueued && is_client()) {
    if (group_.contacted() && group_.Pick() == nullptr) return Reason::kNone;
    deal.phase = Deal::Phase::kProposed;
    deal.since = now;
    SendClc(wire_id, deal, Clc::Type::kProposal);
    return Reason::kNone;
  }
  if (deal.phase == Deal::Phase::kQueued) {
    deal.first_contact = !group_.contacted();
    if (deal.first_contact) {
      const Reason reason =
          group_.CreateFirstLink(deal.peer.mapped && MayMap(), now);
      if (reason != Reason::kNone) return reason;
    }
    // Connections should spread over a second link that is moments away.
    if (!deal.first_contact && now - deal.since < kMomentsAway &&
        !std::ranges::all_of(
            group_.links(),
            [](const LinkEntry& m) { return m.link->active(); })) {
      return Reason::kNone;
    }
    LinkEntry* entry =
        deal.first_contact ? &group_.links().front() : group_.Pick();
    if (entry == nullptr) return late ? Reason::kLinkFailed : Reason::kNone;
    const Reason reason = Prepare(wire_id, deal, *entry);
    if (reason != Reason::kNone) return reason;
  }
  if (late && deal.phase != Deal::Phase::kPreparing) {
    if (!group_.contacted()) group_.Shutdown();
    return Reason::kNoAnswer;
  }
  if (deal.phase != Deal::Phase::kPreparing) return Reason::kNone;
  if (!deal.ring->confirmed) {
    return late || deal.link->failed() ? Reason::kLinkFailed : Reason::kNone;
  }
  if (is_client()) return Begin(wire_id, deal);
  deal.phase = Deal::Phase::kAccepted;
  SendClc(wire_id, deal, Clc::Type::kAccept);
  return Reason::kNone;
}

// Gets the rings, and makes the lease.
Reason Session::Prepare(uint64_t wire_id, Deal& deal, LinkEntry& entry) {
  const auto acquire = [&](size_t size, Ring::Use use) {
    linkgroup::RingPool::Acquired acquired =
        group_.AcquireRing(entry, size, use);
    if (acquired.ring != nullptr) return acquired;
    host_.MakeRoom();
    return group_.AcquireRing(entry, size, use);
  };
  const auto [ring, no_ring] =
      acquire(deal.peer.wanted_size, Ring::Use::kReceive);
  if (ring == nullptr) return no_ring;
  const LeaseId id = host_.AddLease(*this, wire_id);
  deal.lease = LeaseHandle::Create(
      {id, wire_id, outbox_, deal.candidate.socket, record_.mode(), id_},
      entry.link, ring);
  if (deal.lease == nullptr) {
    host_.RemoveLease(id);
    entry.pool.Release(ring);
    return Reason::kRingBudget;
  }
  deal.link = entry.link;
  deal.ring = ring;
  deal.phase = Deal::Phase::kPreparing;

  if (is_client()) deal.Shrink(deal.peer.clc.ring_size);
  if (entry.link->mapped()) return Reason::kNone;
  const auto [staging, no_staging] =
      acquire(deal.wanted_size, Ring::Use::kStaging);
  if (staging == nullptr) return no_staging;
  deal.staging = staging;
  deal.Shrink(staging->size());
  return Reason::kNone;
}

// Both CLC messages are known: the client is about to send its Confirm, or the
// server has received it.
Reason Session::Begin(uint64_t wire_id, Deal& deal) {
  LeaseHandle& lease = *deal.lease;
  const Clc& clc = deal.peer.clc;
  LinkEntry* entry = group_.Find(*deal.link);
  if (entry == nullptr) return Reason::kLinkFailed;
  if (!group_.KnowsPeerRing(*entry, clc.rkey, clc.ring_address)) {
    return Reason::kPeerMisbehaved;
  }
  deal.Shrink(clc.ring_size);
  // A Confirm says how much of our ring the client will use.
  if (const Reason reason = lease.Connect(
          {clc.token, clc.rkey, clc.ring_address, deal.wanted_size},
          deal.staging, std::min(deal.peer.wanted_size, deal.ring->size()));
      reason != Reason::kNone) {
    return reason;
  }
  if (deal.first_contact && !group_.Connect(*entry, clc.qp))
    return Reason::kLinkFailed;
  if (is_client()) {
    SendClc(wire_id, deal, Clc::Type::kConfirm);
    if (services_.size() == kMostServices) services_.clear();
    services_.insert(deal.candidate.end.tuple.acceptor);
  }

  deal.phase = Deal::Phase::kLeased;
  negotiating_.erase(wire_id);
  Reason refusal = Reason::kNone;
  WithLease(wire_id, [&](LeaseHandle& locked) {
    refusal = locked.Begin(host_.owner_id(), deal.largest_size);
    return true;
  });
  host_.OnOutcome(deal.candidate.socket, refusal);
  return Reason::kNone;
}

void Session::SendClc(uint64_t wire_id, const Deal& deal, Clc::Type type) {
  Notice notice{.type = Notice::Type::kClc,
                .id = wire_id,
                .clc = {.type = type, .peer_id = process_id_},
                .tuple = deal.candidate.end.tuple,
                .wanted_size = deal.wanted_size};
  if (type == Clc::Type::kProposal) {
    notice.clc.qp.address = group_.devices().front()->info().address;
    notice.mapped = MayMap();
  } else {
    linkgroup::Link& link = *deal.link;
    const Ring& ring = *deal.ring;
    notice.clc.qp = link.Inspect().local;
    notice.clc.first_contact = deal.first_contact;
    notice.clc.rkey = ring.region().rkey();
    notice.clc.ring_address = ring.region().remote_address();
    notice.clc.ring_size = ring.size();
    notice.clc.token = deal.lease->token();
    notice.link_number = link.number();
    notice.mapped = link.mapped();
  }
  notice.SendTo(*outbox_);
}

void Session::Decline(uint64_t wire_id, Reason reason) {
  Notice{.type = Notice::Type::kClc,
         .id = wire_id,
         .clc = {.type = Clc::Type::kDecline,
                 .peer_id = process_id_,
                 .reason = reason}}
      .SendTo(*outbox_);
}

void Session::Withdraw(uint64_t wire_id, Reason reason) {
  const Deal& deal = deals_[wire_id];
  if (!is_client() || deal.phase != Deal::Phase::kQueued)
    Decline(wire_id, reason);
  // The client may have a lease by now. Only a Release ends that, and until
  // then it may write to our ring.
  if (deal.phase == Deal::Phase::kAccepted) {
    // Without mapped rings, a bare Release would leave it to suspect lost
    // bytes.
    Notice{.type = Notice::Type::kResent, .id = wire_id, .whole = true}.SendTo(
        *outbox_);
    Notice{.type = Notice::Type::kRelease, .id = wire_id}.SendTo(*outbox_);
    deal.ring->spoiled = true;
  }
  Abandon(wire_id, reason);
}

void Session::Abandon(uint64_t wire_id, Reason reason) {
  const Deal& deal = deals_[wire_id];
  const SocketRef socket = deal.candidate.socket;
  SMCSOCK_LOG(kDebug, "fd %d is not upgraded: %s", socket.socket->fd(),
              ReasonText(reason));
  // Half a link is no use to the next connection.
  const bool spoils_group = deal.first_contact;
  Erase(wire_id);
  if (spoils_group) group_.Shutdown();
  host_.OnOutcome(socket, reason);
}

}  // namespace smcsock
