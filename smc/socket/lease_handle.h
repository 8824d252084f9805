// The progress thread's hold on a lease, from the CLC exchange until both ends
// have released the rings. Its methods take the socket's locks.

#ifndef SMCSOCK_SMC_SOCKET_LEASE_HANDLE_H_
#define SMCSOCK_SMC_SOCKET_LEASE_HANDLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/link.h"
#include "linkgroup/outbox.h"
#include "linkgroup/ring_pool.h"
#include "smc/lease/lease.h"
#include "smc/lease/lease_timer.h"
#include "smc/mailbox/mailbox.h"
#include "smc/protocol/notice.h"
#include "smc/ring/liveness.h"
#include "smc/ring/transport.h"
#include "smc/socket/socket.h"
#include "smc/state/layout.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

class LeaseHandle {
 public:
  struct Terms {
    LeaseId id{};
    uint64_t wire_id = 0;  // Its name in notices.
    std::shared_ptr<linkgroup::Outbox> outbox;
    state::Mode mode = state::Mode::kShm;
    uint32_t group_id = 0;
    // Null between hosts, and if the peer's word could not be mapped.
    std::shared_ptr<const PeerLiveness> peer_liveness;
  };
  using PeerRing = Transport::PeerRing;

  // `ring` is our receive ring. Null if the link has no token left.
  static std::unique_ptr<LeaseHandle> Create(
      Terms terms, std::shared_ptr<linkgroup::Link> link,
      std::shared_ptr<linkgroup::Ring> ring);
  ~LeaseHandle();
  LeaseHandle(const LeaseHandle&) = delete;
  LeaseHandle& operator=(const LeaseHandle&) = delete;

  LeaseId id() const { return terms_.id; }
  linkgroup::Token token() const { return token_; }

  // Before Begin. `staging` is our copy of the peer's ring, and is null if the
  // link is mapped. The peer uses the first `receive_size` bytes of our ring.
  [[nodiscard]] Reason Connect(const PeerRing& peer,
                               std::shared_ptr<linkgroup::Ring> staging,
                               size_t receive_size) {
    return transport_->Connect(peer, std::move(staging), receive_size);
  }
  // Attaches to the socket, or ends at once and says why. `largest_size` bounds
  // the growth of the ring that we write to.
  [[nodiscard]] Reason Begin(SocketRef target, ownership::OwnerId owner,
                             size_t largest_size);

  // The rest comes after Begin.

  // For any notice about this lease, Release included.
  void OnNotice(const Notice& notice);
  void OnChannelClosed(Reason reason);
  void OnLinkActive();
  // For mailbox::Schedule with `at_once`.
  void OnScheduled();
  // These two return whether the lease needs ticks from now on.
  bool OnTcpEvent();
  // Someone says that it wants the socket with this inode.
  bool OnOwnershipRequest(Reason reason);
  // Returns when to be called again. The lease may ask for an earlier call.
  Nanos Tick(Nanos now);
  uint64_t inode() const { return inode_; }
  // Starts a hand-back unless it has had traffic after `since`. Returns whether
  // it did.
  bool EndIfIdle(Nanos since);
  // The same for large rings, unless they have been needed after `since`.
  bool EndIfOversized(Nanos since);
  bool ended_as_oversized() const { return ended_as_oversized_; }

  bool finished() const { return lease_->finished(); }
  // What it has saved, in calls. See ServiceHistory.
  uint64_t Worth() const {
    const uint64_t worth = lease_->Worth(ServiceHistory::kBytesPerCall);
    return lease_->MostlySlept() ? worth / ServiceHistory::kSleepingShare
                                 : worth;
  }
  // Whether the way that it finished casts doubt on the link.
  bool SuspectsLink() const;
  // Whether no thread here has a view of the rings, and no write of ours can
  // still land in the peer's.
  bool MayRelease() const;
  // Whether the peer needs our last notices to read the stream to its end.
  bool NeedsNoticesDelivered() const { return transport_->ends_by_message(); }
  // False if anyone may go on reading our ring as a tail.
  bool RingIsReusable() const {
    return lease_ == nullptr || !lease_->shared_tail();
  }

 private:
  LeaseHandle(Terms terms, std::shared_ptr<Transport> transport,
              linkgroup::Token token)
      : terms_(std::move(terms)),
        transport_(std::move(transport)),
        token_(token) {}

  Socket& socket() const { return *socket_; }
  // Tells the lease something, and lets it act.
  void Run(bool check_tcp, absl::FunctionRef<void()> action);

  // Under the socket's locks.
  void ServeHolderWithoutView(Reason reason);

  const Terms terms_;
  const std::shared_ptr<Transport> transport_;
  const linkgroup::Token token_;
  // These are set by Begin.
  Socket* socket_ = nullptr;
  std::shared_ptr<Lease> lease_;
  std::optional<LeaseTimer> timer_;
  uint64_t inode_ = 0;
  Nanos first_asked_ = 0;
  bool ended_as_oversized_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_LEASE_HANDLE_H_
