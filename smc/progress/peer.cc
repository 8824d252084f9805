#include "smc/progress/peer.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/log.h"
#include "smc/protocol/notice.h"

namespace smcsock {
namespace {

using linkgroup::ControlChannel;
using linkgroup::ControlMessage;
using linkgroup::ControlType;
using linkgroup::LinkGroup;

// The client closes first, so that its proposal does not cross our closing.
constexpr Nanos kServerLinger = Peer::kLinger + Peer::kLinger / 4;
// So that one flooding peer cannot keep the thread from the others.
constexpr int kMessagesPerTurn = 64;
constexpr size_t kSpareRings = 16;
// More than we ever send to a peer that is merely stopped. Only one that keeps
// asking, and does not read the answers, lets so many pile up.
constexpr size_t kMostQueued = 4096;
constexpr size_t kMostQueuedPerExchange = 16;

}  // namespace

Peer::Peer(const Shared& shared, PeerId id, FoundPeer found,
           const Candidate& origin, Nanos now)
    : origin_(origin),
      own_liveness_(found.traits.shares_memory ? shared.liveness : nullptr),
      channel_(std::move(found.channel)),
      outbox_(std::make_shared<linkgroup::Outbox>(channel_.get())),
      group_(origin.end.is_opener ? linkgroup::Role::kClient
                                  : linkgroup::Role::kServer,
             outbox_, std::move(found.devices), shared.budget),
      record_({.kind = state::Kind::kGroup,
               .mode = found.traits.mode,
               .role = origin.end.is_opener ? state::Role::kClient
                                            : state::Role::kServer,
               .id = static_cast<uint32_t>(id),
               .peer_pid = found.traits.pid,
               .peer_address = origin.end.there().address}),
      context_{.peer_id = id,
               .peer = std::move(found.traits),
               .outbox = outbox_,
               .group = group_,
               .leases = shared.leases,
               .offered = shared.offered,
               .owner = shared.owner,
               .process_id = shared.process_id},
      exchanges_(context_, now),
      watches_(shared.reactor, group_) {
  channel_watch_.emplace(shared.reactor, channel_->fd(),
                         [this] { Receive(Now()); });
  if (!context_.is_client()) SendHello();
  if (origin.service != nullptr) origin.service->OnGroupBegan();
}

Peer::~Peer() {
  Close(Reason::kSandbox, Now());
  if (origin_.service == nullptr) return;
  // A channel that came to no link, as a second one to the same process does,
  // has cost little.
  origin_.service->OnGroupEnded(!group_.had_first_contact() ||
                                exchanges_.worth() >=
                                    ServiceHistory::kFirstContactCost);
}

bool Peer::Responsive(Nanos now, Nanos patience) const {
  return context_.is_client() && state_ == State::kOpen && !group_.defunct() &&
         !silence_.silent() &&
         now - patience < exchanges_.UnansweredSince(last_heard_);
}

bool Peer::IsSameProcess(const Peer& other) const {
  const PeerTraits& ours = context_.peer;
  const PeerTraits& theirs = other.context_.peer;
  return peer_process_id_ == other.peer_process_id_ &&
         ours.mode == theirs.mode && ours.principal == theirs.principal &&
         ours.same_namespace == theirs.same_namespace;
}

Reason Peer::Propose(const Candidate& candidate, Nanos now) {
  SMCSOCK_DCHECK(state_ == State::kOpen);
  dirty_ = true;
  return exchanges_.Propose(candidate, now);
}

bool Peer::Offer(const Candidate& candidate, Nanos now) {
  if (state_ != State::kOpen || !context_.is_client() ||
      !context_.MayKeepSpares())
    return false;
  if (!has_shared_channel()) {
    PrivateFd file;
    context_.shared_channel = SharedChannel::Create(file);
    if (!has_shared_channel()) return false;
    outbox_->Send(
        std::array{static_cast<std::byte>(ControlType::kSharedChannel)},
        std::move(file));
  }
  context_.shared_channel->Offer(candidate.end.tuple);
  exchanges_.WantSpares(candidate.end.tuple.acceptor, now);
  dirty_ = true;
  return true;
}

void Peer::WithdrawOffer(const FourTuple& tuple) const {
  if (has_shared_channel() && context_.is_client())
    context_.shared_channel->Withdraw(tuple);
}

bool Peer::Answer(const Candidate& candidate, Nanos now) {
  if (!has_shared_channel() || context_.is_client() || state_ != State::kOpen ||
      !context_.shared_channel->IsOffered(candidate.end.tuple) ||
      !context_.shared_channel->HasRoom()) {
    return false;
  }
  dirty_ = true;
  return exchanges_.BindSpare(candidate, now);
}

void Peer::ReceiveShared(Nanos now) {
  if (!has_shared_channel()) return;
  for (uint32_t i = 0; i < SharedChannel::kQueueLength &&
                       state_ == State::kOpen && !exchanges_.peer_misbehaved();
       ++i) {
    const std::optional<ControlMessage> message =
        context_.shared_channel->Receive();
    if (!message) return;
    dirty_ = true;
    // A later release may send what we cannot read.
    if (const std::optional<Notice> notice = Notice::Decode(message->bytes())) {
      exchanges_.OnNotice(*notice, now, /*shared=*/true);
    }
  }
}

void Peer::Recycle(Nanos now) {
  if (dirty_ && has_shared_channel() && state_ == State::kOpen)
    exchanges_.Recycle(now);
}

void Peer::Receive(Nanos now) {
  dirty_ = true;
  for (int i = 0; i < kMessagesPerTurn && channel_ != nullptr; ++i) {
    ControlMessage message;
    const ControlChannel::Result result = channel_->Receive(message);
    if (result == ControlChannel::Result::kWouldBlock) return;
    ReceiveShared(now);  // What is there was sent first.
    if (result == ControlChannel::Result::kClosed) return OnChannelEnd(now);
    last_heard_ = now;
    if (!OnMessage(message, now)) return Close(Reason::kPeerMisbehaved, now);
  }
}

bool Peer::OnMessage(ControlMessage& message, Nanos now) {
  if (message.size == 0) return false;
  if (state_ == State::kAwaitingHello) return OnHello(message, now);
  if (message.type() == ControlType::kLiveness) return OnLiveness(message);
  if (message.type() == ControlType::kSharedChannel)
    return OnSharedChannel(message);
  if (message.type() < ControlType::kFirstNotice) {
    return group_.OnControl(message, now);
  }
  const std::optional<Notice> notice = Notice::Decode(message.bytes());
  if (!notice || notice->type == Notice::Type::kHello) return false;
  exchanges_.OnNotice(*notice, now);
  return !exchanges_.peer_misbehaved();
}

bool Peer::OnHello(const ControlMessage& message, Nanos now) {
  const std::optional<Notice> hello = Notice::Decode(message.bytes());
  if (!hello || hello->type != Notice::Type::kHello) return false;
  // The client answers another version too, so that the server learns of it.
  if (context_.is_client()) SendHello();
  if (hello->version != kProtocolVersion) {
    Close(Reason::kPeerVersion, now);
    return true;
  }
  state_ = State::kOpen;
  peer_process_id_ = hello->id;
  if (own_liveness_ == nullptr) return true;
  if (PrivateFd file = own_liveness_->Share()) {
    outbox_->Send(std::array{static_cast<std::byte>(ControlType::kLiveness)},
                  std::move(file));
  }
  return true;
}

bool Peer::OnSharedChannel(const ControlMessage& message) {
  if (context_.is_client() || has_shared_channel()) return false;
  // Without it, we decline every spare.
  if (message.fd && context_.MayKeepSpares()) {
    context_.shared_channel = SharedChannel::Map(message.fd.get());
  }
  return true;
}

bool Peer::OnLiveness(const ControlMessage& message) {
  if (std::exchange(got_liveness_, true)) return false;
  // Without the word, the peer's death still shows as the channel's end.
  if (message.fd) context_.peer_liveness = PeerLiveness::Map(message.fd.get());
  return true;
}

void Peer::SendHello() const {
  Notice{.type = Notice::Type::kHello, .id = context_.process_id}.SendTo(
      *outbox_);
}

void Peer::OnChannelEnd(Nanos now) {
  // A client of our version answers every Hello that it reads.
  const bool hello_refused = state_ == State::kAwaitingHello &&
                             !context_.is_client() &&
                             channel_->PeerReadEverything();
  hello_refused ? Close(Reason::kPeerVersion, now) : OnChannelLost(now);
}

void Peer::OnChannelLost(Nanos now) {
  if (context_.peer_liveness != nullptr && context_.peer_liveness->dead()) {
    return Close(Reason::kPeerGone, now);
  }
  state_ = State::kDraining;
  drain_deadline_ = now + kDrainTime;
  CloseChannel(Reason::kPeerGone, now);
  if (exchanges_.empty()) return Close(Reason::kPeerGone, now);
  // No notice will wake us any more, so the links must.
  for (const LinkGroup::LinkEntry& entry : group_.links())
    WatchLink(entry.link);
}

void Peer::Close(Reason reason, Nanos now) {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  if (reason == Reason::kPeerVersion) {
    exchanges_.report().outcomes.push_back({origin_.socket, reason});
  }
  if (channel_ != nullptr) CloseChannel(reason, now);
  group_.Shutdown();
  dirty_ = true;
}

void Peer::CloseChannel(Reason reason, Nanos now) {
  SMCSOCK_LOG(kDebug, "group %u ends: %s", static_cast<uint32_t>(id()),
              ReasonText(reason));
  channel_watch_.reset();
  outbox_->Close();
  channel_.reset();
  context_.channel_closed = true;
  group_.OnChannelClosed();
  exchanges_.OnChannelClosed(reason, now);
  dirty_ = true;
}

bool Peer::WithLease(uint64_t wire_id,
                     absl::FunctionRef<bool(LeaseHandle&)> action) {
  dirty_ = true;
  return exchanges_.WithLease(wire_id, action);
}

void Peer::FreeSpareRings(Nanos now) {
  exchanges_.WithdrawSpares(now);
  group_.Trim(0);
  dirty_ = true;
}

void Peer::FailLinks() {
  for (const LinkGroup::LinkEntry& entry : group_.links()) entry.link->Fail();
  dirty_ = true;
}

Nanos Peer::Maintain(Nanos now) {
  ReceiveShared(now);
  if (!dirty() && now < next_) return next_;
  dirty_ = false;
  watches_.ClearNews();

  // The group goes before the exchanges, which wait for its LLC replies, and
  // again after them, since they send LLC requests.
  group_.Maintain(now);
  next_ = WithdrawIdleSpares(now);
  next_ = std::min(next_, exchanges_.Maintain(now));
  if (exchanges_.peer_misbehaved()) Close(Reason::kPeerMisbehaved, now);
  // An empty group is about to close, which frees its rings without a message.
  const bool keep_spares =
      exchanges_.empty() || now - exchanges_.last_change() < kLinger;
  group_.Trim(keep_spares ? kSpareRings : 0);
  next_ = std::min(next_, group_.Maintain(now));

  if (channel_ != nullptr) next_ = std::min(next_, CloseIfIdle(now));
  if (channel_ != nullptr) next_ = std::min(next_, FlushOutbox(now));
  if (channel_ != nullptr) next_ = std::min(next_, WatchForSilence(now));
  if (state_ == State::kDraining) next_ = std::min(next_, Drain(now));
  watches_.ForgetDroppedLinks();
  record_.NoteChannel(channel_.get(), silence_.silent());
  record_.Update(group_);
  return next_;
}

Nanos Peer::linger() const {
  return context_.is_client() ? kLinger : kServerLinger;
}

Nanos Peer::WithdrawIdleSpares(Nanos now) {
  const Nanos idle_at = exchanges_.spares_used_at() + linger();
  if (now < idle_at) return idle_at;
  exchanges_.WithdrawSpares(now);
  return kNever;
}

Nanos Peer::CloseIfIdle(Nanos now) {
  const Nanos quiet_at = exchanges_.last_change() + linger();
  if (exchanges_.empty() && (now >= quiet_at || group_.defunct())) {
    group_.Leave();
    outbox_->Flush();
    Close(Reason::kIdle, now);
    return kNever;
  }
  // That is also when Maintain frees the spare rings.
  const bool has_spares = std::ranges::any_of(
      group_.links(),
      [](const LinkGroup::LinkEntry& entry) { return entry.pool.free() > 0; });
  return now < quiet_at && (exchanges_.empty() || has_spares) ? quiet_at
                                                              : kNever;
}

Nanos Peer::FlushOutbox(Nanos now) {
  most_exchanges_ = std::max(most_exchanges_, exchanges_.size());
  if (outbox_->Flush()) {
    flush_backoff_.Reset();
    return kNever;
  }
  if (outbox_->queued() >
      kMostQueued + kMostQueuedPerExchange * most_exchanges_) {
    Close(Reason::kPeerMisbehaved, now);
  }
  return flush_backoff_.Next(now);
}

Nanos Peer::WatchForSilence(Nanos now) {
  // A group without exchanges is about to close anyway.
  if (!channel_->CanFallSilent() || exchanges_.empty()) return kNever;
  if (silence_.ChannelIsDropped(*channel_, group_, now)) OnChannelLost(now);
  return silence_.next_look();
}

Nanos Peer::Drain(Nanos now) {
  if (exchanges_.empty() || group_.defunct() || now >= drain_deadline_) {
    Close(Reason::kPeerGone, now);
    return kNever;
  }
  // A watched link wakes us only for solicited messages, so poll it as well.
  return std::min(drain_backoff_.Next(now), drain_deadline_);
}

}  // namespace smcsock
