#include "linkgroup/link_group.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/check.h"
#include "base/log.h"
#include "base/private_fd.h"
#include "wr/link_failure.h"

namespace smcsock::linkgroup {
namespace {

using wr::LinkFailure;

constexpr Nanos kLinkTimeout = 5 * kSecond;
constexpr size_t kMaxPeerRings = 70000;
constexpr size_t kMaxLlcQueued = 1 << 17;
// Credits do not bound the peer's LLC backlog: any of its threads returns them,
// while only its progress thread serves LLC.
constexpr uint32_t kDeletesInFlight = 128;
// After these, a missing link is tried again only while there is traffic.
constexpr uint32_t kTimedAddAttempts = 4;
// A device on which no link has ever worked then waits for a port to come up.
constexpr uint32_t kMostVainTries = 3;

constexpr std::byte Byte(ControlType type) {
  return static_cast<std::byte>(type);
}

// This runs only while leases tick, or while a completion is due.
Nanos WatchForLoss(LinkGroup::LinkEntry& entry, Nanos now) {
  Link& link = *entry.link;
  // Only an adapter's packets can be lost.
  if (!link.active() || !link.domain()->device->info().pins_memory)
    return kNever;
  if (entry.loss.LookIsDue(now) &&
      entry.loss.Look(now, link.CountSends(), link.Inspect().attr.timeout)) {
    link.Ping();
  }
  return entry.loss.next_look();
}

}  // namespace

LinkGroup::LinkGroup(Role role, std::shared_ptr<Outbox> outbox, Devices devices,
                     RingBudget& budget)
    : role_(role),
      outbox_(std::move(outbox)),
      devices_(std::move(devices.list)),
      links_share_device_(devices.links_share),
      on_bad_path_(std::move(devices.on_bad_path)),
      budget_(budget) {
  SMCSOCK_DCHECK(!devices_.empty());
}

LinkGroup::LinkEntry* LinkGroup::CreateLink(
    uint8_t number, const std::shared_ptr<wr::Device>& device, Nanos now,
    Reason& reason) {
  const size_t pinned =
      device->info().pins_memory ? wr::Messenger::kPinnedBytes : 0;
  if (pinned != 0 && budget_.pinned + pinned > budget_.pinned_limit) {
    reason = Reason::kLockedMemory;
    return nullptr;
  }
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
  budget_.pinned += pinned;
  // Leases may keep the link for longer than its group.
  std::shared_ptr<Link> link(
      new Link(number, mapped_, *domain, std::move(messenger.object)),
      [budget = &budget_, pinned](const Link* ended) {
        delete ended;
        if (pinned != 0) budget->pinned -= pinned;
      });
  LinkEntry& entry = links_.emplace_back(std::move(link), budget_);
  entry.deadline = now + kLinkTimeout;
  return &entry;
}

Reason LinkGroup::CreateFirstLink(bool mapped, Nanos now) {
  SMCSOCK_DCHECK(!had_first_contact());
  mapped_ = mapped;
  Reason reason = Reason::kNone;
  CreateLink(next_number_++, devices_.front(), now, reason);
  return reason;
}

bool LinkGroup::Connect(LinkEntry& entry, const wr::QpIdentity& peer) {
  Link& link = *entry.link;
  if (std::exchange(entry.connected, true) || !link.ReadyToReceive(peer) ||
      (role_ == Role::kServer && !link.ReadyToSend())) {
    link.Fail(LinkFailure::kRefused);
    return false;
  }
  // The client stays in RTR until this arrives.
  if (role_ == Role::kServer) {
    SendLlc(entry, {.type = Llc::Type::kConfirmLink,
                    .link_number = link.number(),
                    .qp = link.Inspect().local});
  }
  return true;
}

void LinkGroup::ForwardGrants() {
  for (const std::shared_ptr<Domain>& domain : domains_) {
    while (std::optional<wr::MemoryGrant> grant = domain->pd->TakeGrant()) {
      std::array<std::byte, 1 + sizeof grant->data> message{
          Byte(ControlType::kMemoryGrant)};
      std::ranges::copy(grant->data, message.begin() + 1);
      outbox_->Send(message, std::move(grant->fd));
    }
  }
}

bool LinkGroup::OnControl(ControlMessage& message, Nanos now) {
  switch (message.type()) {
    case ControlType::kMemoryGrant: {
      wr::MemoryGrant grant{.fd = std::move(message.fd)};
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
    case ControlType::kNudge:
      if (message.size != 2) return false;
      if (LinkEntry* entry = Find(GetField<1>(message.bytes(), 1))) {
        ++entry->llc_expected;
        ServeLlc(*entry, now);
      }
      return true;
    case ControlType::kShutdown:
      if (message.size > 1) {
        const auto reason =
            static_cast<Reason>(GetField<1>(message.bytes(), 1));
        if (reason == Reason::kPacketLoss || reason == Reason::kLinkFailed) {
          GiveUpPath(reason);
        }
      }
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
    vain_tries_.clear();
    next_add_ = 0;
    LinkEntry* carrier = Pick();
    // Only the server adds links; from the client this is a hint.
    if (role_ == Role::kClient && carrier != nullptr) {
      SendLlc(*carrier, {.type = Llc::Type::kAddLink,
                         .qp = {.address = device.info().address}});
    }
    return;
  }
  for (const LinkEntry& entry : links_) {
    Link& link = *entry.link;
    if (link.domain()->device.get() != &device) continue;
    if (event.kind == kQpFatal && event.qpn != link.Inspect().local.qpn)
      continue;
    if (event.kind == kCqOverrun && !link.Owns(event.cq)) continue;
    link.Fail(event.kind == kPortDown        ? LinkFailure::kPortDown
              : event.kind == kDeviceRemoved ? LinkFailure::kDeviceRemoved
                                             : LinkFailure::kAdapterError);
  }
}

Nanos LinkGroup::Maintain(Nanos now) {
  Nanos next = kNever;
  for (LinkEntry& entry : links_) {
    if (entry.testing || entry.link->OwesScan() || channel_closed_) {
      entry.link->PollLocking();
    }
    ServeLlc(entry, now);
  }
  for (LinkEntry& entry : links_) {
    if (entry.path_query != nullptr) ConnectIfPathIsFound(entry);
    next = std::min(next, WatchForLoss(entry, now));
  }
  for (LinkEntry& entry : links_) {
    FlushLlc(entry);
    // The peer's process may be stopped, so its silence proves nothing. A nudge
    // without its message does.
    if (now >= entry.deadline ||
        (entry.llc_expected > 0 && entry.waiting_since != 0 &&
         now - entry.waiting_since > kLinkTimeout)) {
      entry.link->Fail(LinkFailure::kUnconfirmed);
    }
    next = std::min(next, entry.deadline);
    if (entry.llc_expected > 0 || !entry.llc_outbox.empty() ||
        entry.link->OwesScan() || entry.testing || !entry.unconfirmed.empty() ||
        entry.path_query != nullptr) {
      if (entry.waiting_since == 0) entry.waiting_since = now;
      const Nanos waited = now - entry.waiting_since;
      next = std::min(next, now + std::max(200 * kMicrosecond, waited / 2));
    } else {
      entry.waiting_since = 0;
    }
  }
  if (std::ranges::any_of(links_, &LossDetector::lossy, &LinkEntry::loss)) {
    GiveUpPath(Reason::kPacketLoss);
  }
  if (leaving_) Shutdown();
  DropFailedLinks();
  if (WantsLink()) {
    if (now >= next_add_) AddLink(now);
    if (add_attempts_ < kTimedAddAttempts) next = std::min(next, next_add_);
  }
  return next;
}

void LinkGroup::GiveUpPath(Reason reason) {
  if (shut_down_ || on_bad_path_ == nullptr) return;
  SMCSOCK_LOG(kError, "RDMA is given up for now: %s", ReasonText(reason));
  on_bad_path_(reason);
  outbox_->Send(
      std::array{Byte(ControlType::kShutdown), static_cast<std::byte>(reason)});
  Shutdown();
}

void LinkGroup::DropFailedLinks() {
  for (auto it = links_.begin(); it != links_.end();) {
    if (!it->link->failed()) {
      ++it;
      continue;
    }
    const uint8_t number = it->link->number();
    const LinkFailure cause = it->link->failure();
    // A peer that leaves takes its links with it, which is no error.
    const bool peer_left = channel_closed_ || cause == LinkFailure::kPeerGone;
    if (!peer_left) {
      SMCSOCK_LOG(kError, "link %d failed: %s", number,
                  wr::Describe(cause).text);
    }
    failed_links_.push_back({number, it->link->domain()->device.get(), cause});
    if (failed_links_.size() > kFailuresKept) failed_links_.pop_front();
    // A link that was never connected may only have had a slow peer.
    if (proven_.empty() && it->connected && !peer_left &&
        cause != LinkFailure::kClosed) {
      GiveUpPath(Reason::kLinkFailed);
      return Shutdown();
    }
    it = links_.erase(it);
    if (LinkEntry* survivor = Pick()) {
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
  if (LinkEntry* entry = Pick()) {
    SendLlc(*entry, {.type = Llc::Type::kDeleteLink,
                     .all_links = true,
                     .reason = Llc::kProgramEnded});
  }
}

void LinkGroup::Shutdown() {
  if (std::exchange(shut_down_, true)) return;
  for (const LinkEntry& entry : links_) entry.link->Fail();
  links_.clear();
  outbox_->Send(std::array{Byte(ControlType::kShutdown)});
}

bool LinkGroup::WantsLink() const {
  // Each try would leave more messages waiting for a peer that is stopped.
  if (channel_closed_ || outbox_->queued() != 0) return false;
  if (role_ != Role::kServer || links_.empty() || links_.size() >= kMaxLinks ||
      !links_.front().link->active()) {
    return false;
  }
  if (!links_share_device_) return devices_.size() > 1;
  // Short connections that come one at a time have no use for it.
  const LinkEntry& first = links_.front();
  return first.connections() > (first.spares != 0 ? 1 : 0);
}

// A second link only spreads the load. Another peer needs its descriptor.
std::shared_ptr<wr::Device> LinkGroup::SharedDevice() const {
  return PrivateFd::Plentiful() ? devices_.front() : nullptr;
}

bool LinkGroup::IsSpare(wr::Device& device) const {
  return std::ranges::none_of(links_,
                              [&](const LinkEntry& entry) {
                                return entry.link->domain()->device.get() ==
                                           &device &&
                                       !entry.link->failed();
                              }) &&
         device.PortActive();
}

std::shared_ptr<wr::Device> LinkGroup::DeviceToOffer() {
  if (links_share_device_) return SharedDevice();
  for (size_t i = 0; i < devices_.size(); ++i) {
    const auto& device = devices_[(i + next_number_) % devices_.size()];
    if (vain_tries_[device.get()] < kMostVainTries && IsSpare(*device))
      return device;
  }
  return nullptr;
}

std::shared_ptr<wr::Device> LinkGroup::DeviceNearest(const wr::Gid& peer) {
  if (links_share_device_) return SharedDevice();
  // A device that has been tried in vain makes way for the others.
  const auto rank = [&](const wr::Device& device) {
    return std::pair(-int64_t{vain_tries_[&device]},
                     wr::CommonBits(device.info().address.gid, peer));
  };
  std::shared_ptr<wr::Device> best;
  for (const std::shared_ptr<wr::Device>& device : devices_) {
    if (IsSpare(*device) && (best == nullptr || rank(*device) > rank(*best))) {
      best = device;
    }
  }
  if (best != nullptr && !proven_.contains(best.get()))
    ++vain_tries_[best.get()];
  return best;
}

void LinkGroup::FindPath(LinkEntry& entry, const wr::QpIdentity& peer) {
  entry.peer = peer;
  entry.path_query = entry.link->domain()->device->FindPath(peer.address);
  ConnectIfPathIsFound(entry);
}

void LinkGroup::ConnectIfPathIsFound(LinkEntry& entry) {
  using State = wr::PathQuery::State;
  const State state =
      entry.path_query != nullptr ? entry.path_query->Poll() : State::kFound;
  if (state == State::kPending) return;
  entry.path_query.reset();
  // Dropping the link tells the peer.
  if (state == State::kUnreachable)
    return entry.link->Fail(LinkFailure::kNoPath);
  if (!Connect(entry, entry.peer) || role_ == Role::kServer) return;
  if (LinkEntry* carrier = Pick()) {
    SendLlc(*carrier, {.type = Llc::Type::kAddLink,
                       .reply = true,
                       .link_number = entry.link->number(),
                       .qp = entry.link->Inspect().local});
  }
}

void LinkGroup::AddLink(Nanos now) {
  next_add_ = now + (kSecond << std::min(add_attempts_++, 4U));
  const std::shared_ptr<wr::Device> device = DeviceToOffer();
  if (device == nullptr) return;
  if (!proven_.contains(device.get())) ++vain_tries_[device.get()];
  LinkEntry& carrier = links_.front();
  uint8_t number = 0;
  while (number == 0 || number == carrier.link->number()) {
    number = static_cast<uint8_t>(next_number_++);
  }
  Reason reason{};
  if (LinkEntry* added = CreateLink(number, device, now, reason)) {
    SendLlc(carrier, {.type = Llc::Type::kAddLink,
                      .link_number = number,
                      .qp = added->link->Inspect().local});
  }
}

LinkGroup::LinkEntry* LinkGroup::Pick() {
  LinkEntry* best = nullptr;
  for (LinkEntry& entry : links_) {
    if (entry.link->active() &&
        (best == nullptr || entry.pool.in_use() < best->pool.in_use())) {
      best = &entry;
    }
  }
  return best;
}

size_t LinkGroup::active_links() const {
  return std::ranges::count_if(
      links_, [](const LinkEntry& entry) { return entry.link->active(); });
}

LinkGroup::LinkEntry* LinkGroup::Find(uint8_t number) {
  for (LinkEntry& entry : links_) {
    if (entry.link->number() == number) return &entry;
  }
  return nullptr;
}

LinkGroup::LinkEntry* LinkGroup::Find(const Link& link) {
  LinkEntry* entry = Find(link.number());
  return entry != nullptr && entry->link.get() == &link ? entry : nullptr;
}

RingPool::Acquired LinkGroup::AcquireRing(LinkEntry& entry, size_t size,
                                          Ring::Use use) {
  // The message that makes a free ring reusable may be waiting.
  if (!entry.link->mapped()) entry.link->Poll();
  RingPool::Acquired acquired =
      entry.pool.Acquire(size, use, entry.link->Arrivals());
  Ring* ring = acquired.ring.get();
  if (ring == nullptr || use != Ring::Use::kReceive ||
      std::exchange(ring->announced, true)) {
    return acquired;
  }
  ForwardGrants();
  if (!entry.connected) {
    ring->confirmed = true;
    return acquired;
  }
  entry.freed.erase(ring->region().rkey());  // Keys are reused.
  entry.unconfirmed[ring->region().rkey()] = acquired.ring;
  SendLlc(entry, {.type = Llc::Type::kConfirmRkey,
                  .rkey = ring->region().rkey(),
                  .address = ring->region().remote_address()});
  return acquired;
}

void LinkGroup::Trim(size_t keep) {
  // A late write to a freed ring would fail the link under other connections.
  if (channel_closed_) return;
  for (LinkEntry& entry : links_) {
    while (const std::shared_ptr<Ring> ring = entry.pool.TakeSurplus(keep)) {
      if (!ring->announced) continue;
      entry.unconfirmed.erase(ring->region().rkey());
      entry.freed.insert(ring->region().rkey());
    }
    if (entry.freed.size() > kMaxLlcQueued) entry.link->Fail();
    for (; !entry.freed.empty() && entry.deletes < kDeletesInFlight;
         ++entry.deletes) {
      SendLlc(entry,
              {.type = Llc::Type::kDeleteRkey,
               .rkey = entry.freed.extract(entry.freed.begin()).value()});
    }
  }
  ForwardGrants();
}

bool LinkGroup::KnowsPeerRing(LinkEntry& entry, wr::Rkey rkey,
                              uint64_t address) {
  if (!entry.connected) entry.peer_rings = {{rkey, address}};
  const auto known = entry.peer_rings.find(rkey);
  return known != entry.peer_rings.end() && known->second == address;
}

void LinkGroup::Test(LinkEntry& entry) {
  if (!entry.link->active() || std::exchange(entry.testing, true)) return;
  SendLlc(entry, {.type = Llc::Type::kTestLink});
}

void LinkGroup::SendLlc(LinkEntry& entry, const Llc& llc) {
  if (entry.llc_outbox.size() == kMaxLlcQueued) return entry.link->Fail();
  entry.llc_outbox.push_back(llc.Encode());
  FlushLlc(entry);
}

void LinkGroup::FlushLlc(LinkEntry& entry) {
  while (!entry.llc_outbox.empty() &&
         entry.link->SendLlc(entry.llc_outbox.front())) {
    entry.llc_outbox.pop_front();
    outbox_->Send(
        std::array{Byte(ControlType::kNudge), std::byte{entry.link->number()}});
  }
}

// Only nudged messages are taken, which keeps them in order with the grants.
void LinkGroup::ServeLlc(LinkEntry& entry, Nanos now) {
  while (entry.llc_expected > 0) {
    const std::optional<wr::Message> message = entry.link->TakeLlc();
    if (!message) return;
    --entry.llc_expected;
    entry.waiting_since = 0;
    if (const std::optional<Llc> llc = Llc::Decode(*message)) {
      OnLlc(entry, *llc, now);
    }
  }
}

void LinkGroup::OnLlc(LinkEntry& entry, Llc llc, Nanos now) {
  switch (llc.type) {
    case Llc::Type::kConfirmLink:
      return OnConfirmLink(entry, llc);
    case Llc::Type::kAddLink:
      return OnAddLink(entry, llc, now);
    case Llc::Type::kConfirmRkey:
      return OnConfirmRkey(entry, llc);
    case Llc::Type::kDeleteLink:
      // Dropping our end sends the same message back, which serves as the
      // reply.
      if (LinkEntry* lost = Find(llc.link_number))
        lost->link->Fail(LinkFailure::kPeerDeleted);
      leaving_ |= llc.all_links;
      return;
    case Llc::Type::kTestLink:
      if (llc.reply) entry.testing = false;
      break;
    case Llc::Type::kDeleteRkey:
      if (!llc.reply) entry.peer_rings.erase(llc.rkey);
      if (llc.reply && entry.deletes > 0) --entry.deletes;
      break;
  }
  if (!std::exchange(llc.reply, true)) SendLlc(entry, llc);
}

void LinkGroup::OnConfirmLink(LinkEntry& entry, const Llc& llc) {
  Link& link = *entry.link;
  const Link::Snapshot snapshot = link.Inspect();
  if (link.active() || !entry.connected ||
      llc.reply != (role_ == Role::kServer) ||
      llc.link_number != link.number() || llc.qp.qpn != snapshot.peer.qpn ||
      (role_ == Role::kClient && !link.ReadyToSend())) {
    return link.Fail(LinkFailure::kProtocol);
  }
  if (role_ == Role::kClient) {
    SendLlc(entry, {.type = Llc::Type::kConfirmLink,
                    .reply = true,
                    .link_number = link.number(),
                    .qp = snapshot.local});
  }
  link.Confirm();
  proven_.insert(link.domain()->device.get());
  vain_tries_.erase(link.domain()->device.get());
  entry.deadline = kNever;
  if (links_.size() == kMaxLinks) add_attempts_ = 0;
  SMCSOCK_LOG(kDebug, "link %d is up", link.number());
}

void LinkGroup::OnAddLink(LinkEntry& entry, Llc llc, Nanos now) {
  if (role_ == Role::kServer) {
    LinkEntry* added = Find(llc.link_number);
    if (!llc.reply) {
      next_add_ = std::min(next_add_, now);
      vain_tries_.clear();
    } else if (added != nullptr && !added->connected &&
               added->path_query == nullptr) {
      if (llc.refused) {
        links_.remove_if([added](const LinkEntry& m) { return &m == added; });
      } else {
        FindPath(*added, llc.qp);
      }
    }
    return;
  }
  if (llc.reply) return;
  const std::shared_ptr<wr::Device> device = DeviceNearest(llc.qp.address.gid);
  Reason reason{};
  if (device != nullptr && links_.size() < kMaxLinks && llc.link_number != 0 &&
      Find(llc.link_number) == nullptr) {
    if (LinkEntry* added = CreateLink(llc.link_number, device, now, reason)) {
      return FindPath(*added, llc.qp);
    }
  }
  llc.reply = true;
  llc.refused = true;
  SendLlc(entry, llc);
}

void LinkGroup::OnConfirmRkey(LinkEntry& entry, Llc llc) {
  if (llc.reply) {
    const auto node = entry.unconfirmed.extract(llc.rkey);
    // A refused ring stays unconfirmed, and its negotiation times out.
    if (node.empty() || llc.refused) return;
    if (const std::shared_ptr<Ring> ring = node.mapped().lock()) {
      ring->confirmed = true;
    }
    return;
  }
  llc.reply = true;
  llc.refused = entry.peer_rings.size() >= kMaxPeerRings;
  if (!llc.refused) entry.peer_rings[llc.rkey] = llc.address;
  SendLlc(entry, llc);
}

}  // namespace smcsock::linkgroup
