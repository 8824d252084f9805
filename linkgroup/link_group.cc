#include "linkgroup/link_group.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/log.h"

namespace smcsock::linkgroup {
namespace {

enum ControlType : uint8_t { kGrant = 1, kNudge, kShutdown };

constexpr Nanos kLinkTimeout = 5 * kSecond;
constexpr size_t kMaxPeerRings = 70000;
constexpr size_t kMaxLlcQueued = 1 << 17;
// Any of the peer's threads returns credit, but only one serves LLC, so credit
// alone would let thousands of freed rings overrun its backlog.
constexpr uint32_t kDeletesInFlight = 128;
// After these, a missing link is tried again only while there is traffic.
constexpr uint32_t kTimedAddAttempts = 4;

bool IsSoftware(const wr::Device& device) { return !device.info().pins_memory; }

}  // namespace

LinkGroup::LinkGroup(Role role, std::shared_ptr<Outbox> outbox,
                     std::vector<std::shared_ptr<wr::Device>> devices,
                     RingBudget& budget)
    : role_(role),
      outbox_(std::move(outbox)),
      devices_(std::move(devices)),
      budget_(budget) {}

LinkGroup::Member* LinkGroup::CreateLink(
    uint8_t number, const std::shared_ptr<wr::Device>& device, Nanos now,
    Reason& reason) {
  auto domain = std::ranges::find(domains_, device,
                                  [](const auto& d) { return d->device; });
  if (domain == domains_.end()) {
    auto pd = device->AllocatePd();
    reason = ReasonForError(pd.error);
    if (!pd.object) return nullptr;
    domain = domains_.insert(
        domain, std::make_shared<Domain>(Domain{device, std::move(pd.object)}));
  }
  auto messenger = wr::Messenger::Create(*device, *(*domain)->pd);
  ForwardGrants();
  reason = ReasonForError(messenger.error);
  if (!messenger.object) return nullptr;
  reason = Reason::kNone;
  Member& member =
      members_.emplace_back(std::make_shared<Link>(number, mapped_, *domain,
                                                   std::move(messenger.object)),
                            budget_);
  member.deadline = now + kLinkTimeout;
  return &member;
}

Reason LinkGroup::CreateFirstLink(bool mapped, Nanos now) {
  mapped_ = mapped;
  Reason reason = Reason::kNone;
  CreateLink(next_number_++, devices_.front(), now, reason);
  return reason;
}

bool LinkGroup::Connect(Member& member, const wr::QpIdentity& peer) {
  Link& link = *member.link;
  if (std::exchange(member.connected, true) || !link.ReadyToReceive(peer) ||
      (role_ == Role::kServer && !link.ReadyToSend())) {
    link.Fail();
    return false;
  }
  // The client stays in RTR until this arrives.
  if (role_ == Role::kServer) {
    SendLlc(member, {.type = Llc::Type::kConfirmLink,
                     .link_number = link.number(),
                     .qp = link.Inspect().local});
  }
  return true;
}

void LinkGroup::ForwardGrants() {
  for (const std::shared_ptr<Domain>& domain : domains_) {
    while (std::optional<wr::Grant> grant = domain->pd->TakeGrant()) {
      std::array<std::byte, 1 + sizeof grant->data> message{std::byte{kGrant}};
      std::ranges::copy(grant->data, message.begin() + 1);
      outbox_->Send(message, std::move(grant->fd));
    }
  }
}

bool LinkGroup::OnControl(ControlMessage& message, Nanos now) {
  switch (GetField<1>(message.bytes(), 0)) {
    case kGrant: {
      wr::Grant grant{.fd = std::move(message.fd)};
      if (message.size != 1 + sizeof grant.data) return false;
      std::ranges::copy(message.bytes().subspan(1), grant.data.begin());
      // The server's first grants arrive before the client has made its link.
      if (domains_.empty()) {
        auto pd = devices_.front()->AllocatePd();
        if (!pd.object) return true;
        domains_.push_back(std::make_shared<Domain>(
            Domain{devices_.front(), std::move(pd.object)}));
      }
      // Any other failure shows when the object is used.
      return domains_.front()->pd->Admit(std::move(grant)) != EPROTO;
    }
    case kNudge:
      if (message.size != 2) return false;
      if (Member* member = Find(GetField<1>(message.bytes(), 1))) {
        ++member->llc_expected;
        ServeLlc(*member, now);
      }
      return true;
    case kShutdown:
      Shutdown();
      return true;
    default:
      return true;  // From a later release.
  }
}

void LinkGroup::OnDeviceEvent(const wr::Device& device,
                              const wr::AsyncEvent& event) {
  using enum wr::AsyncEvent::Kind;
  if (event.kind == kPortUp) {
    add_attempts_ = 0;
    next_add_ = 0;
    Member* carrier = Pick();
    // Only the server adds links; from the client this is a hint.
    if (role_ == Role::kClient && carrier != nullptr) {
      SendLlc(*carrier, {.type = Llc::Type::kAddLink,
                         .qp = {.address = device.info().address}});
    }
    return;
  }
  for (const Member& member : members_) {
    Link& link = *member.link;
    if (link.domain()->device.get() != &device) continue;
    if (event.kind == kQpFatal && event.qpn != link.Inspect().local.qpn)
      continue;
    if (event.kind == kCqOverrun && !link.Owns(event.cq)) continue;
    link.Fail();
  }
}

Nanos LinkGroup::Maintain(Nanos now) {
  Nanos next = kNever;
  for (Member& member : members_) {
    if (member.testing || member.link->OwesScan()) member.link->PollLocking();
    ServeLlc(member, now);
  }
  for (Member& member : members_) {
    FlushLlc(member);
    // The peer's process may be stopped, so its silence proves nothing. A nudge
    // without its message does.
    if (now >= member.deadline ||
        (member.llc_expected > 0 && member.waiting_since != 0 &&
         now - member.waiting_since > kLinkTimeout)) {
      member.link->Fail();
    }
    next = std::min(next, member.deadline);
    if (member.llc_expected > 0 || !member.llc_outbox.empty() ||
        member.link->OwesScan() || member.testing ||
        !member.unconfirmed.empty()) {
      if (member.waiting_since == 0) member.waiting_since = now;
      const Nanos waited = now - member.waiting_since;
      next = std::min(next, now + std::max(200 * kMicrosecond, waited / 2));
    } else {
      member.waiting_since = 0;
    }
  }
  if (leaving_) Shutdown();
  DropFailedLinks();
  if (WantsLink()) {
    if (now >= next_add_) AddLink(now);
    if (add_attempts_ < kTimedAddAttempts) next = std::min(next, next_add_);
  }
  return next;
}

void LinkGroup::DropFailedLinks() {
  for (auto it = members_.begin(); it != members_.end();) {
    if (!it->link->failed()) {
      ++it;
      continue;
    }
    const uint8_t number = it->link->number();
    SMCSOCK_LOG(kError, "link %d failed", number);
    it = members_.erase(it);
    if (Member* survivor = Pick()) {
      SendLlc(*survivor, {.type = Llc::Type::kDeleteLink,
                          .link_number = number,
                          .reason = Llc::kPathLost});
    } else {
      return Shutdown();
    }
  }
  ForwardGrants();
}

void LinkGroup::Leave() {
  if (Member* member = Pick()) {
    SendLlc(*member, {.type = Llc::Type::kDeleteLink,
                      .all_links = true,
                      .reason = Llc::kProgramEnded});
  }
}

void LinkGroup::Shutdown() {
  if (std::exchange(shut_down_, true)) return;
  for (const Member& member : members_) member.link->Fail();
  members_.clear();
  outbox_->Send(std::array{std::byte{kShutdown}});
}

// On one host a second link serves only to keep threads apart.
bool LinkGroup::WantsLink() const {
  return role_ == Role::kServer && !members_.empty() &&
         members_.size() < kMaxLinks && members_.front().link->active() &&
         (IsSoftware(*devices_.front())
              ? members_.front().link->subscribers() > 0
              : devices_.size() > 1);
}

std::shared_ptr<wr::Device> LinkGroup::SpareDevice(size_t rotation) {
  if (IsSoftware(*devices_.front())) return devices_.front();
  for (size_t i = 0; i < devices_.size(); ++i) {
    const auto& device = devices_[(i + rotation) % devices_.size()];
    const bool used = std::ranges::any_of(members_, [&](const Member& member) {
      return member.link->domain()->device == device && !member.link->failed();
    });
    if (!used && device->PortActive()) return device;
  }
  return nullptr;
}

void LinkGroup::AddLink(Nanos now) {
  next_add_ = now + (kSecond << std::min(add_attempts_++, 4U));
  const std::shared_ptr<wr::Device> device = SpareDevice(next_number_);
  if (device == nullptr) return;
  Member& carrier = members_.front();
  uint8_t number = 0;
  while (number == 0 || number == carrier.link->number()) {
    number = static_cast<uint8_t>(next_number_++);
  }
  Reason reason{};
  if (Member* added = CreateLink(number, device, now, reason)) {
    SendLlc(carrier, {.type = Llc::Type::kAddLink,
                      .link_number = number,
                      .qp = added->link->Inspect().local});
  }
}

LinkGroup::Member* LinkGroup::Pick() {
  Member* best = nullptr;
  for (Member& member : members_) {
    if (member.link->active() &&
        (best == nullptr || member.pool.in_use() < best->pool.in_use())) {
      best = &member;
    }
  }
  return best;
}

LinkGroup::Member* LinkGroup::Find(uint8_t number) {
  for (Member& member : members_) {
    if (member.link->number() == number) return &member;
  }
  return nullptr;
}

LinkGroup::Member* LinkGroup::Find(const Link& link) {
  Member* member = Find(link.number());
  return member != nullptr && member->link.get() == &link ? member : nullptr;
}

RingPool::Acquired LinkGroup::AcquireRing(Member& member, size_t size,
                                          Ring::Use use) {
  RingPool::Acquired acquired = member.pool.Acquire(size, use);
  Ring* ring = acquired.ring.get();
  if (ring == nullptr || use != Ring::Use::kReceive ||
      std::exchange(ring->announced, true)) {
    return acquired;
  }
  ForwardGrants();
  if (!member.connected) {
    ring->confirmed = true;
    return acquired;
  }
  member.freed.erase(ring->region().rkey());  // Keys are reused.
  member.unconfirmed[ring->region().rkey()] = acquired.ring;
  SendLlc(member, {.type = Llc::Type::kConfirmRkey,
                   .rkey = ring->region().rkey(),
                   .address = ring->region().remote_address()});
  return acquired;
}

void LinkGroup::Trim(size_t keep) {
  for (Member& member : members_) {
    while (const std::shared_ptr<Ring> ring = member.pool.TakeSurplus(keep)) {
      if (!ring->announced) continue;
      member.unconfirmed.erase(ring->region().rkey());
      member.freed.insert(ring->region().rkey());
    }
    if (member.freed.size() > kMaxLlcQueued) member.link->Fail();
    for (; !member.freed.empty() && member.deletes < kDeletesInFlight;
         ++member.deletes) {
      SendLlc(member,
              {.type = Llc::Type::kDeleteRkey,
               .rkey = member.freed.extract(member.freed.begin()).value()});
    }
  }
  ForwardGrants();
}

bool LinkGroup::KnowsPeerRing(Member& member, wr::Rkey rkey, uint64_t address) {
  if (!member.connected) member.peer_rings = {{rkey, address}};
  const auto known = member.peer_rings.find(rkey);
  return known != member.peer_rings.end() && known->second == address;
}

void LinkGroup::Test(Member& member) {
  if (!member.link->active() || std::exchange(member.testing, true)) return;
  SendLlc(member, {.type = Llc::Type::kTestLink});
}

void LinkGroup::SendLlc(Member& member, const Llc& llc) {
  if (member.llc_outbox.size() == kMaxLlcQueued) return member.link->Fail();
  member.llc_outbox.push_back(llc.Encode());
  FlushLlc(member);
}

void LinkGroup::FlushLlc(Member& member) {
  while (!member.llc_outbox.empty() &&
         member.link->SendLlc(member.llc_outbox.front())) {
    member.llc_outbox.pop_front();
    outbox_->Send(
        std::array{std::byte{kNudge}, std::byte{member.link->number()}});
  }
}

// Only nudged messages are taken, which keeps them in order with the grants.
void LinkGroup::ServeLlc(Member& member, Nanos now) {
  while (member.llc_expected > 0) {
    const std::optional<wr::Message> message = member.link->TakeLlc();
    if (!message) return;
    --member.llc_expected;
    member.waiting_since = 0;
    if (const std::optional<Llc> llc = Llc::Decode(*message)) {
      OnLlc(member, *llc, now);
    }
  }
}

void LinkGroup::OnLlc(Member& member, Llc llc, Nanos now) {
  switch (llc.type) {
    case Llc::Type::kConfirmLink:
      return OnConfirmLink(member, llc);
    case Llc::Type::kAddLink:
      return OnAddLink(member, llc, now);
    case Llc::Type::kConfirmRkey:
      return OnConfirmRkey(member, llc);
    case Llc::Type::kDeleteLink:
      // Dropping our end sends the same message back, which serves as the
      // reply.
      if (Member* lost = Find(llc.link_number)) lost->link->Fail();
      leaving_ |= llc.all_links;
      return;
    case Llc::Type::kTestLink:
      if (llc.reply) member.testing = false;
      break;
    case Llc::Type::kDeleteRkey:
      if (!llc.reply) member.peer_rings.erase(llc.rkey);
      if (llc.reply && member.deletes > 0) --member.deletes;
      break;
  }
  if (!std::exchange(llc.reply, true)) SendLlc(member, llc);
}

void LinkGroup::OnConfirmLink(Member& member, const Llc& llc) {
  Link& link = *member.link;
  const Link::Snapshot snapshot = link.Inspect();
  if (link.active() || !member.connected ||
      llc.reply != (role_ == Role::kServer) ||
      llc.link_number != link.number() || llc.qp.qpn != snapshot.peer.qpn ||
      (role_ == Role::kClient && !link.ReadyToSend())) {
    return link.Fail();
  }
  if (role_ == Role::kClient) {
    SendLlc(member, {.type = Llc::Type::kConfirmLink,
                     .reply = true,
                     .link_number = link.number(),
                     .qp = snapshot.local});
  }
  link.Confirm();
  member.deadline = kNever;
  if (members_.size() == kMaxLinks) add_attempts_ = 0;
  SMCSOCK_LOG(kDebug, "link %d is up", link.number());
}

void LinkGroup::OnAddLink(Member& member, Llc llc, Nanos now) {
  if (role_ == Role::kServer) {
    Member* added = Find(llc.link_number);
    if (!llc.reply) {
      next_add_ = std::min(next_add_, now);
    } else if (added != nullptr && !added->connected) {
      if (llc.refused) {
        members_.remove_if([added](const Member& m) { return &m == added; });
      } else {
        static_cast<void>(Connect(*added, llc.qp));  // Or it is dropped.
      }
    }
    return;
  }
  if (llc.reply) return;
  const std::shared_ptr<wr::Device> device = SpareDevice(llc.link_number);
  Member* added = nullptr;
  Reason reason{};
  if (device != nullptr && members_.size() < kMaxLinks &&
      llc.link_number != 0 && Find(llc.link_number) == nullptr) {
    added = CreateLink(llc.link_number, device, now, reason);
  }
  llc.reply = true;
  llc.refused = added == nullptr || !Connect(*added, llc.qp);
  if (!llc.refused) llc.qp = added->link->Inspect().local;
  SendLlc(member, llc);
}

void LinkGroup::OnConfirmRkey(Member& member, Llc llc) {
  if (llc.reply) {
    const auto node = member.unconfirmed.extract(llc.rkey);
    // A refused ring stays unconfirmed, and its negotiation times out.
    if (node.empty() || llc.refused) return;
    if (const std::shared_ptr<Ring> ring = node.mapped().lock()) {
      ring->confirmed = true;
    }
    return;
  }
  llc.reply = true;
  llc.refused = member.peer_rings.size() >= kMaxPeerRings;
  if (!llc.refused) member.peer_rings[llc.rkey] = llc.address;
  SendLlc(member, llc);
}

}  // namespace smcsock::linkgroup
