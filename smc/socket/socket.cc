#include "smc/socket/socket.h"

#include <memory>
#include <utility>

#include "base/check.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "smc/mailbox/mailbox.h"
#include "smc/state/fallback.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

constexpr uint32_t kEarlyProbes = 4;
constexpr Nanos kPauseCheck = 25 * kMillisecond;

bool Eager() { return settings().upgrade == UpgradePolicy::kEager; }

}  // namespace

void Socket::Reset() {
  SMCSOCK_DCHECK(slot_.lease == nullptr);
  tx_.gate.Reset();
  rx_.gate.Reset();
  slot_.holds.Reset();
  blocked_calls_.count.Reset();
  blocked_calls_.close_keeper = nullptr;
  slot_.leased = false;
  sharing_.has_lock = false;
  sharing_.took_over = false;
  sharing_.needs_claim = shared();
  record_ = &unpublished_;
  listed_as.reset();
  unseen_waiter_.Reset();
  if (!pinned_) reason_ = Reason::kLittleTraffic;
  trigger_.Reset(role_ == Role::kOpener, Eager());
}

void Socket::Open(int fd) {
  const Locked locked(*this);
  tcp_.Open(fd);
  blocked_calls_.keeper = -1;
  state::Set(unpublished_.cause, 0);
  trigger_.SetService(nullptr);
  role_ = Role::kUnconnected;
  pinned_ = settings().upgrade == UpgradePolicy::kOff;
  reason_ = Reason::kDisabled;
  Reset();
}

void Socket::ResetAfterFork() {
  tx_.mutex.ResetAfterFork();
  rx_.mutex.ResetAfterFork();
  write_turn_.ResetAfterFork();
  watchers_.ResetAfterFork();
  // The lease is the parent's. Of its memory, only the tail is mapped here.
  // A lease on a tail leaves no mark on the socket, by which a claim would
  // know.
  const bool had_tail = slot_.lease != nullptr && slot_.lease->tail_only();
  if (slot_.lease != nullptr) sharing_.inherited = slot_.lease->TakeTail();
  std::construct_at(&slot_.lease);
  std::construct_at(&sharing_.offered_tail);
  Reset();
  sharing_.took_over = had_tail;
}

void Socket::Retire() {
  const Locked locked(*this);
  NextGeneration();
  if (connected()) trigger_.OnClosed(/*usable=*/!pinned_);
  pinned_ = true;
  sharing_.inherited.reset();
  state::Connection* record = record_;
  record_ = &unpublished_;
  if (record == &unpublished_) return;
  state::Header& header = state::header();
  if (state::Get(record->upgrades) == 0) {
    state::Add(
        header.fallbacks[static_cast<size_t>(state::FallbackReason(reason_))]);
  }
  state::FreeBlock(record);
}

void Socket::MoveTo(int fd) {
  const Locked locked(*this);
  tcp_.MoveTo(fd);
  state::Set(record().fd, fd);
  if (lease() == nullptr || lease()->tail_only()) return;
  if (lease()->tcp_watch().MoveTo(fd)) return;
  lease()->driver().Want(Need::kEndLazily, Reason::kNoMemory);
  mailbox::Schedule(lease()->id(), false);
}

void Socket::OnDescriptorGone() {
  const Locked locked(*this);
  watchers_.Notify(0);
}

void Socket::OnConnected(Role role) {
  const SignalDeferral deferral;
  const Locked locked(*this);
  if (connected()) return;
  role_ = role;
  tcp_.set_opener(role == Role::kOpener);
  trigger_.Reset(role == Role::kOpener, Eager());
  if (!pinned_ && trigger_.is_wary()) reason_ = Reason::kShortLived;
  Publish();
}

std::shared_ptr<Lease> Socket::ShareLease() {
  const Lock lock(watchers_.mutex());
  return slot_.lease;
}

bool Socket::UpgradeIsDue() {
  return !pinned_ && connected() && trigger_.Due(Now()) &&
         !SignalDeferral::InHandler();
}

std::optional<Socket::Identity> Socket::Identify() {
  if (role_ == Role::kReceived) {
    const std::optional<bool> is_opener = tcp::IsOpener(fd());
    if (!is_opener) return std::nullopt;
    role_ = *is_opener ? Role::kOpener : Role::kAcceptor;
    tcp_.set_opener(*is_opener);
    trigger_.SetOpener(*is_opener);
  }
  const bool is_opener = role_ == Role::kOpener;
  const std::optional<FourTuple> tuple = FourTuple::Of(fd(), is_opener);
  if (!tuple || inode() == 0) return std::nullopt;
  return Identity{*tuple, is_opener};
}

void Socket::SetReason(Reason reason) {
  reason_ = reason;
  state::Set(record().reason, reason);
}

void Socket::SetCause(state::Cause cause) {
  if (!pinned_) state::Set(record().cause, cause.word());
}

void Socket::MarkPinned(Reason reason) {
  if (!pinned_) SetReason(reason);
  pinned_ = true;
}

void Socket::Publish() {
  if (!connected() || record_ != &unpublished_) return;
  auto* record = static_cast<state::Connection*>(
      state::AllocateBlock(state::Kind::kConnection));
  if (record == nullptr) return;
  state::Set(record->fd, fd());
  state::Set(record->cause, state::Get(unpublished_.cause));
  state::Set(record->reason, reason_.get());
  state::Set(
      record->serial,
      std::atomic_ref(state::header().connections_opened).fetch_add(1) + 1);
  record_ = record;
}

void Socket::LoadBlocking() {
  const tcp::Blocking blocking = tcp::GetBlocking(fd());
  nonblocking_ = blocking.nonblocking;
  rx_.timeout = blocking.receive_timeout;
  tx_.timeout = blocking.send_timeout;
  tcp_.LoadReadOptions();
}

void Socket::SetReasonUnlessLeased(Reason reason) {
  if (!leased() && !pinned_ && reason != Reason::kNone) SetReason(reason);
}

void Socket::AttemptFailed(Reason reason) {
  if (leased() || trigger_.EndEarlyAttempt()) return;
  // A relative that uses the socket makes the same offer.
  if (reason == Reason::kNameTaken && shared()) reason = Reason::kShared;
  // An acceptor's first probes come before the offer, and tell nothing.
  const bool premature =
      role_ == Role::kAcceptor && reason == Reason::kNoAnswer &&
      (trigger_.failures() < kEarlyProbes ||
       (reason_ != Reason::kLittleTraffic && reason_ != Reason::kShortLived &&
        reason_ != Reason::kNegotiating));
  if (!premature) SetReasonUnlessLeased(reason);
  // A pause can end at any moment, so it earns no longer back-off.
  if (reason == Reason::kPaused) return trigger_.Postpone(Now(), kPauseCheck);
  trigger_.Failed(Now());
}

}  // namespace smcsock
