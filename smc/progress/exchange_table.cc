#include "smc/progress/exchange_table.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/check.h"
#include "base/log.h"
#include "smc/progress/acceptors.h"

namespace smcsock {
namespace {

using Phase = ClcExchange::Phase;

constexpr Nanos kWriteOffInterval = kSecond;
// The client keeps to the first, and the server enforces the second.
constexpr size_t kProposalsInFlight = 32;
constexpr size_t kMostNegotiations = 2 * kProposalsInFlight;
constexpr size_t kLongestQueue = 1024;
constexpr size_t kMostServed = 64;
// Each of these keeps a ring, though it no longer has a connection.
constexpr size_t kMostUnreleased = 256;

std::optional<Candidate> FindAcceptor(const FourTuple& tuple) {
  const Lock lock(FdTable::mutex());
  Socket* socket = acceptors::Find(tuple);
  if (socket == nullptr) return std::nullopt;
  return Candidate{SocketRef(*socket), {tuple, false, socket->inode(), socket}};
}

}  // namespace

Reason ExchangeTable::Propose(const Candidate& candidate, Nanos now) {
  SMCSOCK_DCHECK(context_.is_client() && !context_.channel_closed);
  const Reason refusal = Add(next_wire_id_, candidate, {}, now);
  if (refusal == Reason::kNone) ++next_wire_id_;
  return refusal;
}

Reason ExchangeTable::Add(uint64_t wire_id, const Candidate& candidate,
                          const Notice& proposal, Nanos now) {
  if (released_.size() >= kMostUnreleased) return Reason::kNegotiating;
  if (!context_.is_client() && context_.peer.check_timestamp != nullptr) {
    const Reason reason =
        context_.peer.check_timestamp(candidate.end, proposal.clc.timestamp);
    if (reason != Reason::kNone) return reason;
  }
  const auto [refusal, sizes] = candidate.Examine(context_.peer);
  if (refusal != Reason::kNone) return refusal;
  drivers_.try_emplace(wire_id, context_, wire_id, candidate, sizes, proposal,
                       now);
  negotiating_.insert(wire_id);
  last_change_ = now;
  return Reason::kNone;
}

void ExchangeTable::OnNotice(const Notice& notice, Nanos now, bool shared) {
  const auto found = drivers_.find(notice.id);
  if (found == drivers_.end()) {
    // Anything else is about an exchange that we have finished with.
    if (notice.type == Notice::Type::kClc &&
        notice.clc.type == Clc::Type::kProposal) {
      if (notice.tuple == FourTuple{})
        return OnSpareProposal(notice, now, shared);
      // Only the progress thread may take the locks that this needs.
      peer_misbehaved_ |= shared;
      if (!shared) OnProposal(notice, now);
    }
    return;
  }
  if ((shared && !found->second.exchange().is_spare()) ||
      !found->second.OnNotice(notice)) {
    peer_misbehaved_ = true;
  } else if (found->second.exchange().phase() != Phase::kQueued) {
    // This cannot wait for Maintain: the next notice may be for the new lease.
    Advance(notice.id, now);
  }
}

void ExchangeTable::OnProposal(const Notice& proposal, Nanos now) {
  if (context_.is_client() || negotiating_.size() >= kMostNegotiations) {
    peer_misbehaved_ = true;
    return;
  }
  const std::optional<Candidate> candidate = FindAcceptor(proposal.tuple);
  if (!candidate) return context_.SendDecline(proposal.id, Reason::kNoAnswer);
  // Without this, one connection could be made to hold many rings.
  if (std::ranges::any_of(negotiating_, [&](uint64_t other) {
        return drivers_.find(other)->second.candidate().end.inode ==
               candidate->end.inode;
      })) {
    return context_.SendDecline(proposal.id, Reason::kNegotiating);
  }
  const Reason refusal = Add(proposal.id, *candidate, proposal, now);
  if (refusal == Reason::kNone) return;
  context_.SendDecline(proposal.id, refusal);
  // A stranger's proposal says nothing about why the socket is on TCP.
  if (refusal != Reason::kPeerUid) {
    report_.outcomes.push_back({candidate->socket, refusal});
  }
}

void ExchangeTable::OnChannelClosed(Reason reason, Nanos now) {
  for (auto next = drivers_.begin(); next != drivers_.end();) {
    auto& [wire_id, driver] = *next++;
    driver.OnChannelClosed(reason);
    Advance(wire_id, now);
  }
}

bool ExchangeTable::WithLease(uint64_t wire_id,
                              absl::FunctionRef<bool(LeaseHandle&)> action) {
  const auto found = drivers_.find(wire_id);
  if (found == drivers_.end()) return false;
  const bool result = found->second.WithLease(action);
  worth_ += found->second.TakeWorth();
  Reindex(wire_id, found->second.exchange());
  return result;
}

Nanos ExchangeTable::Maintain(Nanos now) {
  AdvanceAll(spares_, now);
  Refill(now);
  Nanos next = Negotiate(now);
  AnnounceFirstActiveLink();

  // Nothing tells when a thread lets go of a ring, or a write lands.
  const size_t ending = ending_.size();
  AdvanceAll(ending_, now);
  if (ending_.size() < ending || ending_.empty()) release_backoff_.Reset();
  if (!ending_.empty()) next = std::min(next, release_backoff_.Next(now));

  if (context_.peer.shares_memory && !released_.empty()) {
    if (now >= next_write_off_) {
      next_write_off_ = now + kWriteOffInterval;
      AdvanceAll(released_, now);
    }
    next = std::min(next, next_write_off_);
  }
  return next;
}

// Takes the oldest first. Until a link is active, the client proposes only one.
Nanos ExchangeTable::Negotiate(Nanos now) {
  const size_t most = !context_.is_client()               ? kMostNegotiations
                      : context_.group.active_links() > 0 ? kProposalsInFlight
                      : has_spares()                      ? 0
                                                          : 1;
  Nanos deadline = kNever;
  auto next = negotiating_.begin();
  for (size_t busy = 0; busy < most && next != negotiating_.end();) {
    const uint64_t wire_id = *next++;
    Advance(wire_id, now);
    if (!negotiating_.contains(wire_id)) continue;
    ++busy;
    deadline = std::min(
        deadline, drivers_.find(wire_id)->second.exchange().deadline(now));
  }
  return deadline;
}

// The lease of a first contact cannot switch before CONFIRM LINK.
void ExchangeTable::AnnounceFirstActiveLink() {
  const bool active = context_.group.active_links() > 0;
  if (std::exchange(had_active_link_, active) || !active) return;
  for (const auto& [wire_id, driver] : drivers_) {
    WithLease(wire_id, [](LeaseHandle& lease) {
      lease.OnLinkActive();
      return true;
    });
  }
}

void ExchangeTable::AdvanceAll(const Index& index, Nanos now) {
  // Advance may take the entry out of the index.
  for (auto next = index.begin(); next != index.end();) Advance(*next++, now);
}

void ExchangeTable::Advance(uint64_t wire_id, Nanos now) {
  const auto found = drivers_.find(wire_id);
  SMCSOCK_DCHECK(found != drivers_.end());
  ExchangeDriver& driver = found->second;
  if (!driver.Advance(now)) report_.short_of_rings = true;
  const ClcExchange& exchange = driver.exchange();
  if (!exchange.negotiating() && negotiating_.erase(wire_id) != 0) {
    OnNegotiationOver(driver, now);
  }
  if (!exchange.negotiating() && spares_.erase(wire_id) != 0)
    OnSpareGone(driver, now);
  worth_ += driver.TakeWorth();
  Reindex(wire_id, exchange);
  if (exchange.phase() != Phase::kDone) return;
  if (!exchange.is_spare() || exchange.failure() == Reason::kNone)
    last_change_ = now;
  drivers_.erase(found);
}

void ExchangeTable::OnNegotiationOver(const ExchangeDriver& driver, Nanos now) {
  const Candidate& candidate = driver.candidate();
  const ClcExchange& exchange = driver.exchange();
  report_.outcomes.push_back({candidate.socket, driver.outcome()});
  if (exchange.failure() == Reason::kNone) {
    if (context_.is_client()) NoteServed(candidate.end.tuple.acceptor);
    return;
  }
  SMCSOCK_LOG(kDebug, "fd %d is not upgraded: %s",
              candidate.socket.socket->fd(), ReasonText(exchange.failure()));
  peer_misbehaved_ |= exchange.failure() == Reason::kPeerMisbehaved;
  if (exchange.timed_out()) last_timeout_ = now;
  // One end may now have a first link that the other lacks.
  if (exchange.first_contact() ||
      (exchange.timed_out() && !context_.group.had_first_contact())) {
    context_.group.Shutdown();
  }
}

void ExchangeTable::NoteServed(const Endpoint& acceptor) {
  if (HasServed(acceptor)) return;
  if (served_.size() == kMostServed) served_.clear();
  served_.insert(acceptor);
}

void ExchangeTable::Reindex(uint64_t wire_id, const ClcExchange& exchange) {
  const auto file = [wire_id](Index& index, bool belongs) {
    if (belongs) {
      index.insert(wire_id);
    } else {
      index.erase(wire_id);
    }
  };
  file(ending_, exchange.phase() == Phase::kEnding);
  file(released_, exchange.awaits_release());
}

bool ExchangeTable::Crowded() const {
  return negotiating_.size() >= kLongestQueue;
}

Nanos ExchangeTable::UnansweredSince(Nanos last_heard) const {
  // More proposals to a stopped peer would fill the outbox, which is how a bad
  // peer is recognised.
  if (last_timeout_ > last_heard && context_.outbox->queued() != 0) {
    return last_timeout_ - ClcExchange::kNegotiationTime;
  }
  if (negotiating_.empty()) return kNever;
  // A peer that is working through a backlog is slow, but not stuck.
  const ExchangeDriver& oldest = drivers_.find(*negotiating_.begin())->second;
  return std::max(oldest.exchange().since(), last_heard);
}

}  // namespace smcsock
