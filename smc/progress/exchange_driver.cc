#include "smc/progress/exchange_driver.h"

#include <algorithm>

#include "base/check.h"
#include "base/settings.h"
#include "smc/state/publisher.h"

namespace smcsock {
namespace {

using linkgroup::LinkGroup;
using linkgroup::Ring;
using Links = ClcExchange::Links;
using Phase = ClcExchange::Phase;

Links StateOfLinks(LinkGroup& group) {
  if (group.defunct()) return Links::kLost;
  if (!group.had_first_contact()) return Links::kNoneYet;
  const size_t active = group.active_links();
  if (active == 0) return Links::kNoneActive;
  return active == group.links().size() ? Links::kAllActive
                                        : Links::kSomeActive;
}

}  // namespace

bool ExchangeContext::MayMap() const {
  return peer.shares_memory && settings().map_rings;
}

bool ExchangeContext::MayKeepSpares() const {
  // Between namespaces, each connection needs a proof that takes a round trip.
  return MayMap() && peer.same_namespace && !peer.translate;
}

void ExchangeContext::SendDecline(uint64_t wire_id, Reason reason) const {
  Notice{.type = Notice::Type::kClc,
         .id = wire_id,
         .clc = {.type = Clc::Type::kDecline,
                 .peer_id = process_id,
                 .reason = reason}}
      .SendTo(*outbox);
}

ExchangeDriver::ExchangeDriver(const ExchangeContext& context, uint64_t wire_id,
                               const std::optional<Candidate>& candidate,
                               RingSizes sizes, const Notice& proposal,
                               Nanos now)
    : context_(context),
      wire_id_(wire_id),
      candidate_(candidate.value_or(Candidate{})),
      exchange_(context.is_client(), sizes, now, /*is_spare=*/!candidate),
      peer_terms_(proposal) {}

ExchangeDriver::~ExchangeDriver() {
  CountAsSpare(false);
  if (lease_ != nullptr) {
    context_.leases.Remove(lease_->id());
    ring_->spoiled |= !lease_->RingIsReusable();
    // Otherwise the connection would find them in the pool, and take them back.
    if (lease_->ended_as_oversized()) ring_->spoiled = staging_->spoiled = true;
  }
  ReturnRings();
}

void ExchangeDriver::CountAsSpare(bool spare) {
  if (std::exchange(counts_as_spare_, spare) == spare) return;
  if (LinkGroup::LinkEntry* entry = context_.group.Find(*link_)) {
    spare ? ++entry->spares : --entry->spares;
  }
}

// This is the only way back to a pool, which never reuses a spoiled ring.
void ExchangeDriver::ReturnRings() {
  LinkGroup::LinkEntry* entry =
      link_ != nullptr ? context_.group.Find(*link_) : nullptr;
  if (entry == nullptr) return;  // The pool has gone with its link.
  if (ring_ != nullptr) entry->pool.Release(std::move(ring_));
  if (staging_ != nullptr) entry->pool.Release(std::move(staging_));
}

bool ExchangeDriver::OnNotice(const Notice& notice) {
  if (notice.type == Notice::Type::kClc) {
    // A ring's memory is granted once, so a peer that could not map it then
    // would decline it for ever.
    if (ring_ != nullptr && notice.clc.type == Clc::Type::kDecline &&
        notice.clc.reason == Reason::kNoMemory) {
      ring_->spoiled = true;
    }
    const ClcExchange::Verdict verdict = exchange_.OnClc(notice.clc);
    if (verdict == ClcExchange::Verdict::kTaken) peer_terms_ = notice;
    return verdict != ClcExchange::Verdict::kViolation;
  }
  if (notice.type == Notice::Type::kBind) {
    bound_to_ = notice.tuple;
    return context_.is_client() &&
           exchange_.OnBind() != ClcExchange::Verdict::kViolation;
  }
  WithLease([&](LeaseHandle& lease) {
    lease.OnNotice(notice);
    return true;
  });
  if (notice.type == Notice::Type::kRelease) {
    if (ring_ != nullptr) ring_->reusable_at = notice.arrivals;
    exchange_.OnRelease();
  }
  return true;
}

void ExchangeDriver::OnChannelClosed(Reason reason) {
  WithLease([reason](LeaseHandle& lease) {
    lease.OnChannelClosed(reason);
    return true;
  });
  exchange_.OnChannelClosed(reason);
}

void ExchangeDriver::Bind(const Candidate& candidate, size_t largest_size) {
  candidate_ = candidate;
  largest_size_ = largest_size;
  (void)exchange_.OnBind();
}

uint64_t ExchangeDriver::TakeWorth() {
  if (!exchange_.has_lease()) return 0;
  const uint64_t before = worth_;
  worth_ = std::max(before, lease_->Worth());
  const uint64_t cost = exchange_.is_spare() ? ServiceHistory::kSpareCost
                        : exchange_.first_contact()
                            ? ServiceHistory::kFirstContactCost
                            : ServiceHistory::kExchangeCost;
  if (before < cost && worth_ >= cost) state::CountPaidUpgrade();
  return worth_ - before;
}

bool ExchangeDriver::WithLease(absl::FunctionRef<bool(LeaseHandle&)> action) {
  if (!exchange_.has_lease()) return false;
  const bool result = action(*lease_);
  if (exchange_.phase() == Phase::kLeased && lease_->finished()) {
    exchange_.OnLeaseFinished();
    LinkGroup::LinkEntry* entry = context_.group.Find(*link_);
    if (entry != nullptr && lease_->SuspectsLink()) context_.group.Test(*entry);
  }
  return result;
}

bool ExchangeDriver::Advance(Nanos now) {
  for (;;) {
    const Step step = exchange_.Next(Gather(now));
    if (step == Step::kNone) return true;
    const Reason reason = Perform(step, now);
    if (reason == Reason::kNone) {
      exchange_.Did(step, now);
      // A lease that the socket refused may have finished already.
      if (exchange_.phase() == Phase::kLeased)
        WithLease([](LeaseHandle&) { return true; });
    } else if (step == Step::kTakeRings && !exchange_.is_spare() &&
               !std::exchange(has_asked_for_memory_, true)) {
      return false;
    } else {
      exchange_.Fail(reason);
    }
  }
}

ClcExchange::Facts ExchangeDriver::Gather(Nanos now) const {
  ClcExchange::Facts facts{
      .now = now,
      .links = StateOfLinks(context_.group),
      .ring_confirmed = ring_ != nullptr && ring_->confirmed,
      .link_failed = link_ != nullptr && link_->failed()};
  if (exchange_.phase() == Phase::kEnding) {
    // With the channel and the links gone, no ring will be used again.
    facts.may_release = (context_.channel_closed && context_.group.defunct()) ||
                        lease_->MayRelease();
  } else if (exchange_.awaits_release()) {
    // Only a peer that maps our ring can go on writing to it once it is freed.
    facts.may_write_off =
        context_.peer.shares_memory &&
        !(lease_->NeedsNoticesDelivered() && context_.outbox->queued() != 0);
  }
  return facts;
}

Reason ExchangeDriver::Perform(Step step, Nanos now) {
  switch (step) {
    case Step::kChooseLink:
      return ChooseLink(now);
    case Step::kTakeRings:
      return TakeRings();
    case Step::kBeginLease:
      if (const Reason reason = Connect(); reason != Reason::kNone)
        return reason;
      BeginLease(exchange_.sizes().largest);
      break;
    case Step::kKeepSpare:
      return Connect();
    case Step::kBindSpare:
      return BindSpare();
    case Step::kPropose:
      SendClc(Clc::Type::kProposal);
      break;
    case Step::kAccept:
      SendClc(Clc::Type::kAccept);
      break;
    case Step::kDecline:
      context_.SendDecline(wire_id_, exchange_.failure());
      break;
    case Step::kRevoke:
      Revoke();
      break;
    case Step::kRelease:
      SendRelease();
      break;
    case Step::kWriteOff:
      ring_->spoiled = true;
      break;
    case Step::kNone:
      break;
  }
  return Reason::kNone;
}

// The server picks the link, and its Accept names it to the client.
Reason ExchangeDriver::ChooseLink(Nanos now) {
  LinkGroup& group = context_.group;
  const bool first_contact = exchange_.first_contact();
  if (first_contact) {
    const bool mapped = peer_terms_.mapped && context_.MayMap();
    if (context_.is_client() &&
        (group.had_first_contact() || mapped != peer_terms_.mapped)) {
      return Reason::kPeerMisbehaved;
    }
    const Reason reason = group.CreateFirstLink(mapped, now);
    if (reason != Reason::kNone) return reason;
  }
  const LinkGroup::LinkEntry* entry = context_.is_client()
                                          ? group.Find(peer_terms_.link_number)
                                      : first_contact ? &group.links().front()
                                                      : group.Pick();
  if (entry == nullptr || (!first_contact && !entry->link->active())) {
    return Reason::kLinkFailed;
  }
  if (exchange_.is_spare() && !entry->link->mapped()) return Reason::kDisabled;
  link_ = entry->link;
  return Reason::kNone;
}

// A second call keeps what the first one got.
Reason ExchangeDriver::TakeRings() {
  LinkGroup::LinkEntry* entry = context_.group.Find(*link_);
  if (entry == nullptr) return Reason::kLinkFailed;
  if (ring_ == nullptr) {
    auto [ring, reason] = context_.group.AcquireRing(
        *entry, peer_terms_.wanted_size, Ring::Use::kReceive);
    if (ring == nullptr) return reason;
    ring_ = std::move(ring);
  }
  if (!link_->mapped() && staging_ == nullptr) {
    auto [ring, reason] = context_.group.AcquireRing(
        *entry, exchange_.sizes().wanted, Ring::Use::kStaging);
    if (ring == nullptr) return reason;
    staging_ = std::move(ring);
    exchange_.LimitRing(staging_->size());
  }
  const LeaseId id = context_.leases.Add({context_.peer_id, wire_id_},
                                         /*is_inline=*/exchange_.is_spare());
  lease_ =
      LeaseHandle::Create({.id = id,
                           .wire_id = wire_id_,
                           .outbox = context_.outbox,
                           .mode = context_.peer.mode,
                           .group_id = static_cast<uint32_t>(context_.peer_id),
                           .peer_liveness = context_.peer_liveness},
                          link_, ring_);
  if (lease_ != nullptr) {
    CountAsSpare(exchange_.is_spare());
    return Reason::kNone;
  }
  context_.leases.Remove(id);
  return Reason::kRingBudget;
}

Reason ExchangeDriver::Connect() {
  SMCSOCK_DCHECK(lease_ != nullptr);
  LinkGroup& group = context_.group;
  const Clc& clc = peer_terms_.clc;
  LinkGroup::LinkEntry* entry = group.Find(*link_);
  if (entry == nullptr) return Reason::kLinkFailed;
  if (!group.KnowsPeerRing(*entry, clc.rkey, clc.ring_address)) {
    return Reason::kPeerMisbehaved;
  }
  // The peer's Accept or Confirm says how much of our ring it will use.
  const Reason reason = lease_->Connect(
      {clc.token, clc.rkey, clc.ring_address, exchange_.sizes().wanted},
      staging_, std::min(peer_terms_.wanted_size, ring_->size()));
  if (reason != Reason::kNone) return reason;
  if (exchange_.first_contact() && !group.Connect(*entry, clc.qp)) {
    return Reason::kLinkFailed;
  }
  if (context_.is_client()) SendClc(Clc::Type::kConfirm);
  return Reason::kNone;
}

Reason ExchangeDriver::BindSpare() {
  if (context_.is_client()) {
    const Candidate* offered = context_.offered.Find(bound_to_);
    if (offered == nullptr) return Reason::kNoAnswer;
    const auto [refusal, sizes] =
        offered->ExamineForSpare(context_.peer, exchange_.sizes().wanted);
    if (refusal != Reason::kNone) return refusal;
    candidate_ = *offered;
    largest_size_ = sizes.largest;
  }
  UseSharedChannel();
  if (!context_.is_client()) {
    Send({.type = Notice::Type::kBind,
          .id = wire_id_,
          .tuple = candidate_.end.tuple});
  }
  CountAsSpare(false);
  BeginLease(largest_size_);
  return Reason::kNone;
}

// The peer counts on a lease now. If the socket refuses, it ends as any does.
void ExchangeDriver::BeginLease(size_t largest_size) {
  refusal_ = lease_->Begin(candidate_.socket, context_.owner, largest_size);
}

// The receiver empties the shared channel before it reads the other.
void ExchangeDriver::Send(const Notice& notice) const {
  if (!uses_shared_channel_ || context_.shared_channel == nullptr ||
      !context_.shared_channel->Send(notice)) {
    notice.SendTo(*context_.outbox);
  }
}

void ExchangeDriver::Revoke() {
  context_.SendDecline(wire_id_, exchange_.failure());
  // A peer that has begun its lease ignores the Decline, and must hear at once.
  uses_shared_channel_ = false;
  SendRelease();
  // It may write to our ring until it has read those.
  ring_->spoiled = true;
}

void ExchangeDriver::SendClc(Clc::Type type) const {
  Notice notice{.type = Notice::Type::kClc,
                .id = wire_id_,
                .clc = {.type = type, .peer_id = context_.process_id},
                .tuple = context_.peer.NameOf(candidate_.end),
                .wanted_size = exchange_.sizes().wanted};
  if (type == Clc::Type::kProposal) {
    notice.clc.qp.address = context_.group.devices().front()->info().address;
    notice.mapped = context_.MayMap();
    if (context_.peer.timestamp != nullptr) {
      notice.clc.timestamp = context_.peer.timestamp(candidate_.end);
    }
  } else {
    notice.clc.qp = link_->Inspect().local;
    notice.clc.first_contact = exchange_.first_contact();
    notice.clc.rkey = ring_->region().rkey();
    notice.clc.ring_address = ring_->region().remote_address();
    notice.clc.ring_size = ring_->size();
    notice.clc.token = lease_->token();
    notice.link_number = link_->number();
    notice.mapped = link_->mapped();
  }
  Send(notice);
}

void ExchangeDriver::SendRelease() const {
  Send({.type = Notice::Type::kRelease,
        .id = wire_id_,
        .arrivals = link_->ArrivalsCoveringWrites()});
}

}  // namespace smcsock
