#include "smc/socket/lease_handle.h"

#include <atomic>
#include <optional>
#include <utility>

#include "base/private_fd.h"
#include "base/settings.h"
#include "base/timing.h"
#include "smc/ring/mapped_transport.h"
#include "smc/ring/rdma_transport.h"
#include "smc/socket/lease_slot.h"

namespace smcsock {

std::unique_ptr<LeaseHandle> LeaseHandle::Create(
    Terms terms, std::shared_ptr<linkgroup::Link> link,
    std::shared_ptr<linkgroup::Ring> ring) {
  const bool mapped = link->mapped();
  // On RDMA, the peer's last notices must be read before its end counts.
  Transport::Resources resources{std::move(link), std::move(ring),
                                 mapped ? terms.peer_liveness : nullptr};
  std::shared_ptr<Transport> transport;
  if (mapped) {
    transport = std::make_shared<MappedTransport>(std::move(resources));
  } else {
    transport = std::make_shared<RdmaTransport>(std::move(resources));
  }
  const std::optional<linkgroup::Token> token = transport->Subscribe();
  if (!token) return nullptr;
  return std::unique_ptr<LeaseHandle>(
      new LeaseHandle(std::move(terms), std::move(transport), *token));
}

LeaseHandle::~LeaseHandle() { transport_->Unsubscribe(); }

Reason LeaseHandle::Begin(SocketRef target, ownership::OwnerId owner,
                          size_t largest_size) {
  socket_ = target.socket;
  lease_ = std::make_shared<Lease>(socket().site(),
                                   Lease::Terms{terms_.id,
                                                {terms_.outbox, terms_.wire_id},
                                                terms_.mode,
                                                terms_.group_id,
                                                largest_size},
                                   transport_);
  timer_.emplace(*lease_, Now());
  const Socket::Locked locked(socket());
  const Reason refusal =
      target.valid() ? Attach(socket(), lease_, owner) : Reason::kShutdown;
  if (refusal == Reason::kNone) inode_ = socket().inode();
  lease_->Begin(refusal);
  DetachIfFinished(socket());
  return refusal;
}

void LeaseHandle::Run(bool check_tcp, absl::FunctionRef<void()> action) {
  const Socket::Locked locked(socket());
  action();
  lease_->Advance(check_tcp);
  DetachIfFinished(socket());
}

// A finished lease still takes note, for the relatives that read its tail.
void LeaseHandle::OnNotice(const Notice& notice) {
  Run(false, [&] { lease_->OnNotice(notice); });
}

void LeaseHandle::OnChannelClosed(Reason reason) {
  Run(true, [&] {
    reason == Reason::kPeerMisbehaved
        ? lease_->driver().OnPeerFault()
        : lease_->driver().OnChannelClosed(reason);
  });
}

void LeaseHandle::OnLinkActive() {
  Run(false, [] {});
}

void LeaseHandle::OnScheduled() {
  if (lease_->alerted()) Run(false, [] {});
}

bool LeaseHandle::OnTcpEvent() {
  Run(true, [] {});
  return OnOwnershipRequest(Reason::kShared);
}

bool LeaseHandle::OnOwnershipRequest(Reason reason) {
  const Socket::Locked locked(socket());
  const ownership::Wish wish = finished() ? ownership::Wish::kNothing
                                          : ownership::FindWish(socket().fd());
  if (wish == ownership::Wish::kNothing) return false;
  lease_->driver().Want(Lease::Need::kEndLazily, reason);
  lease_->Advance();
  if (wish == ownership::Wish::kEverything && !finished()) {
    ServeHolderWithoutView(reason);
    lease_->Advance();
  }
  DetachIfFinished(socket());
  return true;
}

void LeaseHandle::ServeHolderWithoutView(Reason reason) {
  const Nanos now = Now();
  // A pin means that the holder is leaving the library.
  if (!ownership::IsPinned(socket().fd())) {
    if (first_asked_ == 0) first_asked_ = now;
    // A writer that runs makes a copy needless. The holder will ask again.
    if (now - first_asked_ < timing::kBriefWait && !transport_->PeerIsDead())
      return;
    if (PrivateFd file; lease_->MoveTailTo(file)) {
      ownership::OfferTail(socket().fd(), file.get());
      socket().sharing().offered_tail = std::move(file);
      return;
    }
  }
  timer_->Evict(reason, now);
}

Nanos LeaseHandle::Tick(Nanos now) {
  const Socket::Locked locked(socket());
  const Nanos next = timer_->Tick(now);
  DetachIfFinished(socket());
  return next;
}

bool LeaseHandle::EndIfIdle(Nanos since) {
  // Between hosts a busy connection can pause for that long, and another would
  // only take its place until it came back.
  if (finished() || lease_->between_hosts() || !timer_->IsIdleSince(since))
    return false;
  Run(false,
      [&] { lease_->driver().Want(Lease::Need::kEndLazily, Reason::kIdle); });
  return true;
}

bool LeaseHandle::EndIfOversized(Nanos since) {
  if (finished() || ended_as_oversized_ || settings().ring_size != 0 ||
      !transport_->HoldsLargeRing() || !timer_->IsLightlyUsedSince(since)) {
    return false;
  }
  ended_as_oversized_ = true;
  Run(false, [&] {
    lease_->driver().Want(Lease::Need::kEndLazily, Reason::kResizing);
  });
  return true;
}

bool LeaseHandle::SuspectsLink() const {
  return transport_->ends_by_message() && lease_->reason() == Reason::kStalled;
}

bool LeaseHandle::MayRelease() const {
  if (lease_.use_count() > 1) return false;
  // Pairs with the last other holder's release of its reference.
  std::atomic_thread_fence(std::memory_order_acquire);
  return transport_->failed() || transport_->WritesLanded();
}

}  // namespace smcsock
