#include "smc/progress/exchange_driver.h"

#include <algorithm>

#include "base/check.h"
#include "base/settings.h"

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

void ExchangeContext::SendDecline(uint64_t wire_id, Reason reason) const {
  Notice{.type = Notice::Type::kClc,
         .id = wire_id,
         .clc = {.type = Clc::Type::kDecline,
                 .peer_id = process_id,
                 .reason = reason}}
      .SendTo(*outbox);
}

ExchangeDriver::ExchangeDriver(const ExchangeContext& context, uint64_t wire_id,
                               const Candidate& candidate, RingSizes sizes,
                               const Notice& proposal, Nanos now)
    : context_(context),
      wire_id_(wire_id),
      candidate_(candidate),
      exchange_(context.is_client(), sizes, now),
      peer_terms_(proposal) {}

ExchangeDriver::~ExchangeDriver() {
  if (lease_ != nullptr) {
    context_.leases.Remove(lease_->id());
    ring_->spoiled |= !lease_->RingIsReusable();
  }
  ReturnRings();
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
    const ClcExchange::Verdict verdict = exchange_.OnClc(notice.clc);
    if (verdict == ClcExchange::Verdict::kTaken) peer_terms_ = notice;
    return verdict != ClcExchange::Verdict::kViolation;
  }
  WithLease([&](LeaseHandle& lease) {
    lease.OnNotice(notice);
    return true;
  });
  if (notice.type == Notice::Type::kRelease) exchange_.OnRelease();
  return true;
}

void ExchangeDriver::OnChannelClosed(Reason reason) {
  WithLease([reason](LeaseHandle& lease) {
    lease.OnChannelClosed(reason);
    return true;
  });
  exchange_.OnChannelClosed(reason);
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
      if (step == Step::kBeginLease)
        WithLease([](LeaseHandle&) { return true; });
    } else if (step == Step::kTakeRings &&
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
  } else if (exchange_.phase() == Phase::kReleased) {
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
      return BeginLease();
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
  const LeaseId id = context_.leases.Add({context_.peer_id, wire_id_});
  lease_ =
      LeaseHandle::Create({.id = id,
                           .wire_id = wire_id_,
                           .outbox = context_.outbox,
                           .socket = candidate_.socket,
                           .mode = context_.peer.mode,
                           .group_id = static_cast<uint32_t>(context_.peer_id),
                           .peer_liveness = context_.peer_liveness},
                          link_, ring_);
  if (lease_ != nullptr) return Reason::kNone;
  context_.leases.Remove(id);
  return Reason::kRingBudget;
}

Reason ExchangeDriver::BeginLease() {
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
  // The peer counts on a lease now. If the socket refuses, it ends as any does.
  refusal_ = lease_->Begin(context_.owner, exchange_.sizes().largest);
  return Reason::kNone;
}

void ExchangeDriver::Revoke() {
  context_.SendDecline(wire_id_, exchange_.failure());
  // A client that has begun its lease ignores the Decline.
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
  notice.SendTo(*context_.outbox);
}

void ExchangeDriver::SendRelease() const {
  Notice{.type = Notice::Type::kRelease, .id = wire_id_}.SendTo(
      *context_.outbox);
}

}  // namespace smcsock
