#include "smc/socket/lease_handle.h"

#include <utility>

#include "smc/socket/lease.h"

namespace smcsock {

std::unique_ptr<LeaseHandle> LeaseHandle::Create(
    Terms terms, std::shared_ptr<linkgroup::Link> link,
    std::shared_ptr<linkgroup::Ring> ring) {
  auto lease = std::make_shared<Lease>(
      Lease::Terms{terms.id, terms.wire_id, terms.outbox, terms.socket,
                   terms.mode, terms.group_id},
      link, std::move(ring));
  const std::optional<linkgroup::Token> token = link->Subscribe(lease.get());
  if (!token) return nullptr;
  return std::unique_ptr<LeaseHandle>(new LeaseHandle(lease, *token));
}

LeaseHandle::~LeaseHandle() { lease_->link().Unsubscribe(token_); }

LeaseId LeaseHandle::id() const { return lease_->id(); }

Reason LeaseHandle::Connect(const PeerRing& peer,
                            std::shared_ptr<linkgroup::Ring> staging,
                            size_t receive_size) {
  // A misaligned atomic in the header could fault.
  if (peer.address % alignof(RingHeader) != 0) return Reason::kPeerMisbehaved;
  RingPair::Remote remote{peer.token, peer.rkey, peer.address, peer.size};
  remote.staging = std::move(staging);
  if (lease_->mapped()) {
    remote.mapping = lease_->link().domain()->pd->MapRemote(
        peer.address, peer.rkey, linkgroup::kRingHeaderSize + peer.size);
    if (remote.mapping == nullptr) return Reason::kNoMemory;
  }
  lease_->Connect(std::move(remote), receive_size);
  return Reason::kNone;
}

Reason LeaseHandle::Begin(ownership::OwnerId owner, size_t largest_size) {
  const Socket::Locked locked(lease_->socket());
  const Reason refusal = lease_->Begin(owner, largest_size);
  if (refusal == Reason::kNone) inode_ = lease_->socket().inode();
  return refusal;
}

void LeaseHandle::OnNotice(const Notice& notice) {
  const Socket::Locked locked(lease_->socket());
  notice.type == Notice::Type::kRelease
      ? lease_->OnPeerGone(Reason::kPeerHandedBack)
      : lease_->OnNotice(notice);
}

void LeaseHandle::OnChannelClosed(Reason reason) {
  const Socket::Locked locked(lease_->socket());
  // A peer that lives on would not know that we have stopped listening.
  reason == Reason::kPeerMisbehaved ? lease_->OnPeerFault()
                                    : lease_->OnPeerGone(reason);
}

void LeaseHandle::OnLinkActive() {
  const Socket::Locked locked(lease_->socket());
  lease_->Advance();
}

void LeaseHandle::OnScheduled() {
  const Socket::Locked locked(lease_->socket());
  if (lease_->alerted()) lease_->Advance();
}

bool LeaseHandle::OnTcpEvent() {
  {
    const Socket::Locked locked(lease_->socket());
    lease_->Advance(/*check_tcp=*/true);
  }
  return OnOwnershipRequest(Reason::kShared);
}

bool LeaseHandle::OnOwnershipRequest(Reason reason) {
  const Socket::Locked locked(lease_->socket());
  if (finished() || !ownership::IsWanted(lease_->socket().fd())) return false;
  lease_->Evict(reason, Now());
  return true;
}

bool LeaseHandle::Tick(Nanos now) {
  const Socket::Locked locked(lease_->socket());
  return lease_->Tick(now);
}

bool LeaseHandle::EndIfIdle(Nanos since) {
  const Socket::Locked locked(lease_->socket());
  if (finished() || lease_->last_active() > since) return false;
  lease_->Want(Lease::Need::kEndLazily, Reason::kIdle);
  return true;
}

bool LeaseHandle::finished() const { return lease_->finished(); }

bool LeaseHandle::SuspectsLink() const {
  return !lease_->mapped() && lease_->reason() == Reason::kStalled;
}

bool LeaseHandle::MayRelease() const {
  linkgroup::Link& link = lease_->link();
  return lease_.use_count() == 1 && (link.mapped() || link.failed() ||
                                     link.Completed(lease_->last_post()));
}

bool LeaseHandle::NeedsNoticesDelivered() const { return !lease_->mapped(); }

}  // namespace smcsock
