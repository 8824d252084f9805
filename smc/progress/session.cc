// A session's channel, timers and leases. Its handshake is in session_clc.cc.

#include "smc/progress/session.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"

namespace smcsock {
namespace {

using linkgroup::ControlChannel;
using linkgroup::Role;

// So that one flooding peer cannot keep the thread from the others.
constexpr int kMessagesPerTurn = 64;
constexpr size_t kSpareRings = 16;
constexpr Nanos kReleaseTime = 5 * kSecond;
// More than a stopped peer is sent. Only one that keeps asking, and does not
// read the answers, lets so many pile up.
constexpr size_t kMostQueued = 4096;
constexpr size_t kMostQueuedPerDeal = 16;

// When to try again what has failed since `since`.
Nanos Retry(Nanos now, Nanos& since) {
  if (since == 0) since = now;
  return now + std::clamp((now - since) / 2, 200 * kMicrosecond, 2 * kSecond);
}

}  // namespace

Session::Session(Host& host, Meeting meeting, const local::End& end,
                 uint32_t id, uint64_t process_id)
    : host_(host),
      id_(id),
      process_id_(process_id),
      founder_(end.inode),
      peer_uid_(meeting.peer_uid),
      channel_(std::move(meeting.channel)),
      outbox_(std::make_shared<linkgroup::Outbox>(channel_.get())),
      group_(end.is_opener ? Role::kClient : Role::kServer, outbox_,
             std::move(meeting.devices), host.budget()),
      record_(
          {.kind = state::Kind::kGroup,
           .mode = peer_uid_ ? state::Mode::kShm : state::Mode::kRdma,
           .role = end.is_opener ? state::Role::kClient : state::Role::kServer,
           .id = id,
           .peer_pid = meeting.peer_pid,
           .peer_address =
               (end.is_opener ? end.tuple.acceptor : end.tuple.opener)
                   .address}),
      last_change_(Now()) {
  channel_watch_.emplace(host.reactor(), channel_->fd(), [this] { Receive(); });
  for (const std::shared_ptr<wr::Device>& device : group_.devices()) {
    if (device->event_fd() < 0) continue;
    const auto serve = [this, raw = device.get()] {
      dirty_ = true;
      while (const auto event = raw->TakeEvent()) {
        group_.OnDeviceEvent(*raw, *event);
        if (event->kind == wr::AsyncEvent::Kind::kDeviceRemoved) {
          // Its descriptor stays readable for ever.
          device_watches_.erase(raw);
          return;
        }
      }
    };
    device_watches_.try_emplace(device.get(), host.reactor(),
                                device->event_fd(), serve);
  }
  if (!is_client()) {
    Notice{.type = Notice::Type::kHello, .id = process_id}.SendTo(*outbox_);
  }
}

Session::~Session() {
  Close(Reason::kSandbox);
  while (!deals_.empty()) Erase(deals_.begin()->first);
}

bool Session::Usable(Nanos now, Nanos patience) const {
  if (!is_client() || channel_ == nullptr || !peer_id_ || group_.defunct()) {
    return false;
  }
  if (negotiating_.empty()) return true;
  // A peer that is working through a backlog is slow, but not stuck.
  const Nanos asked = deals_.find(*negotiating_.begin())->second.since;
  return now - std::max(asked, last_heard_) < patience;
}

bool Session::IsSamePeer(const Session& other) const {
  return peer_id_ == other.peer_id_ && peer_uid_ == other.peer_uid_;
}

void Session::Receive() {
  dirty_ = true;
  for (int i = 0; i < kMessagesPerTurn && channel_ != nullptr; ++i) {
    linkgroup::ControlMessage message;
    const ControlChannel::Result result = channel_->Receive(message);
    if (result == ControlChannel::Result::kWouldBlock) return;
    if (result == ControlChannel::Result::kClosed)
      return Close(Reason::kPeerGone);
    last_heard_ = Now();
    bool proper = message.size > 0;
    if (proper &&
        GetField<1>(message.bytes(), 0) < linkgroup::kFirstUpperMessage) {
      proper = group_.OnControl(message, last_heard_);
    } else if (proper) {
      const std::optional<Notice> notice = Notice::Decode(message.bytes());
      proper = notice && OnNotice(*notice);
    }
    if (!proper) return Close(Reason::kPeerMisbehaved);
  }
}

bool Session::OnNotice(const Notice& notice) {
  if (notice.type == Notice::Type::kHello) {
    if (!is_client() || peer_id_) return false;
    if (notice.version != kProtocolVersion) {
      Close(Reason::kPeerVersion);
    } else {
      peer_id_ = notice.id;
    }
    host_.OnHello(*this);
    return true;
  }
  if (notice.type == Notice::Type::kClc) return OnClc(notice);
  if (notice.type > Notice::Type::kLeased)
    return true;  // From a later release.
  const bool release = notice.type == Notice::Type::kRelease;
  const bool known = WithLease(notice.id, [&](LeaseHandle& lease) {
    lease.OnNotice(notice);
    return true;
  });
  if (!known) return true;
  Deal& deal = deals_[notice.id];
  deal.peer_released |= release;
  if (deal.released && deal.peer_released) Erase(notice.id);
  return true;
}

bool Session::WithLease(uint64_t wire_id,
                        absl::FunctionRef<bool(LeaseHandle&)> action) {
  const auto found = deals_.find(wire_id);
  if (found == deals_.end() || found->second.phase != Deal::Phase::kLeased)
    return false;
  dirty_ = true;
  LeaseHandle& lease = *found->second.lease;
  const bool result = action(lease);
  const bool just_ended = lease.finished() && !found->second.released &&
                          ending_.insert(wire_id).second;
  // It may be the link that has stalled.
  if (just_ended && lease.SuspectsLink()) {
    if (LinkEntry* entry = group_.Find(*found->second.link))
      group_.Test(*entry);
  }
  return result;
}

// A ring is reused only when no thread here has a view of it, and no write of
// ours can still land in the peer's.
void Session::Release(Nanos now) {
  for (auto it = ending_.begin(); it != ending_.end();) {
    const uint64_t wire_id = *it;
    Deal& deal = deals_[wire_id];
    if (channel_ != nullptr && !deal.lease->MayRelease()) {
      ++it;
      continue;
    }
    it = ending_.erase(it);
    ending_since_ = now;
    deal.released = true;
    deal.since = now;
    unreleased_.insert(wire_id);
    Notice{.type = Notice::Type::kRelease, .id = wire_id}.SendTo(*outbox_);
    if (deal.peer_released || channel_ == nullptr) Erase(wire_id);
  }
  if (ending_.empty()) ending_since_ = 0;
}

// Frees the rings that the peer is slow to release. Only on one host, where it
// keeps its own mapping of them.
void Session::WriteOff(Nanos now) {
  if (!peer_uid_ || unreleased_.empty()) return;
  if (now >= next_write_off_) {
    next_write_off_ = now + kUnresponsive;
    for (auto it = unreleased_.begin(); it != unreleased_.end();) {
      const uint64_t wire_id = *it++;
      const Deal& deal = deals_[wire_id];
      // Without mapped rings, it needs the notices that are still queued.
      if (now - deal.since < kReleaseTime ||
          (deal.lease->NeedsNoticesDelivered() && clogged_since_ != 0)) {
        continue;
      }
      deal.ring->spoiled = true;
      Erase(wire_id);
    }
  }
  next_ = std::min(next_, next_write_off_);
}

void Session::Erase(uint64_t wire_id) {
  const auto node = deals_.extract(wire_id);
  negotiating_.erase(wire_id);
  ending_.erase(wire_id);
  unreleased_.erase(wire_id);
  last_change_ = Now();
  const Deal& deal = node.mapped();
  if (deal.lease == nullptr) return;
  host_.RemoveLease(deal.lease->id());
  if (LinkEntry* entry = group_.Find(*deal.link)) {
    entry->pool.Release(deal.ring);
    if (deal.staging != nullptr) entry->pool.Release(deal.staging);
  }
}

void Session::WatchLink(const std::shared_ptr<linkgroup::Link>& link) {
  if (group_.Find(*link) == nullptr ||
      std::ranges::count(link_watches_, link, &LinkWatch::link) != 0) {
    return;
  }
  LinkWatch& entry = link_watches_.emplace_back();
  entry.link = link;
  entry.watch.emplace(host_.reactor(), link->channel_fd(),
                      [raw = link.get()] { raw->TakeEvents(); });
  link->AddSleeper();
  link->Arm();
}

void Session::FailLinks() {
  for (const LinkEntry& entry : group_.links()) entry.link->Fail();
  dirty_ = true;
}

void Session::Close(Reason reason) {
  if (channel_ == nullptr) return;
  SMCSOCK_LOG(kDebug, "group %u ends: %s", id_, ReasonText(reason));
  dirty_ = true;
  channel_watch_.reset();
  outbox_->Close();
  channel_.reset();
  std::vector<uint64_t> released;
  for (const auto& [wire_id, deal] : deals_) {
    if (deal.released) released.push_back(wire_id);
    WithLease(wire_id, [reason](LeaseHandle& lease) {
      lease.OnChannelClosed(reason);
      return true;
    });
  }
  for (const uint64_t wire_id : released) Erase(wire_id);
  while (!negotiating_.empty()) Abandon(*negotiating_.begin(), reason);
  group_.Shutdown();
}

Nanos Session::Maintain(Nanos now) {
  if (!dirty_ && now < next_) return next_;
  // Twice: the handshake sends LLC messages, and waits for their replies.
  group_.Maintain(now);
  Negotiate(now);
  const size_t active = std::ranges::count_if(
      group_.links(),
      [](const LinkEntry& entry) { return entry.link->active(); });
  // The first connection waits for CONFIRM LINK before it switches.
  if (std::exchange(active_links_, active) == 0 && active > 0) {
    for (const auto& [wire_id, deal] : deals_) {
      WithLease(wire_id, [](LeaseHandle& lease) {
        lease.OnLinkActive();
        return true;
      });
    }
  }
  Release(now);
  // An empty group is about to close, which frees its rings without a word.
  group_.Trim(now - last_change_ < kLinger || deals_.empty() ? kSpareRings : 0);
  next_ = group_.Maintain(now);
  WriteOff(now);
  next_ = std::min(next_, Expire(now));
  if (!ending_.empty()) next_ = std::min(next_, Retry(now, ending_since_));
  if (outbox_->Flush()) {
    clogged_since_ = 0;
  } else {
    next_ = std::min(next_, Retry(now, clogged_since_));
  }
  most_deals_ = std::max(most_deals_, deals_.size());
  if (outbox_->queued() > kMostQueued + kMostQueuedPerDeal * most_deals_) {
    Close(Reason::kPeerMisbehaved);
  }
  link_watches_.remove_if([this](const LinkWatch& entry) {
    return group_.Find(*entry.link) == nullptr;
  });
  record_.Update(group_);
  dirty_ = channel_ == nullptr && !ending_.empty();
  return next_;
}

Nanos Session::Expire(Nanos now) {
  // The client closes first, so that its proposal does not cross the end.
  const Nanos quiet =
      last_change_ + (is_client() ? kLinger : kLinger + kLinger / 4);
  if (deals_.empty() && (now >= quiet || group_.defunct())) {
    group_.Leave();
    outbox_->Flush();
    Close(Reason::kIdle);
  }
  if (!negotiating_.empty() && now - last_change_ < 4 * kLinger)
    return now + kUnresponsive;
  const bool has_spares = std::ranges::any_of(
      group_.links(),
      [](const LinkEntry& entry) { return entry.pool.free() > 0; });
  return now < quiet && (deals_.empty() || has_spares) ? quiet : kNever;
}

}  // namespace smcsock
