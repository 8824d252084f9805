// The progress thread's hold on a lease, from the CLC exchange until both ends
// have released the rings. Its methods take the socket's locks.

#ifndef SMCSOCK_SMC_SOCKET_LEASE_HANDLE_H_
#define SMCSOCK_SMC_SOCKET_LEASE_HANDLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/link.h"
#include "linkgroup/outbox.h"
#include "linkgroup/ring_pool.h"
#include "smc/mailbox/mailbox.h"
#include "smc/protocol/notice.h"
#include "smc/ring/liveness.h"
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
    SocketRef socket;
    state::Mode mode = state::Mode::kShm;
    uint32_t group_id = 0;
    // Null between hosts, and if the peer's word could not be mapped.
    std::shared_ptr<const PeerLiveness> peer_liveness;
  };
  // What the peer's CLC message says of its receive ring.
  struct PeerRing {
    linkgroup::Token token{};
    wr::Rkey rkey{};
    uint64_t address = 0;
    size_t size = 0;  // The part of it that we write to.
  };

  // `ring` is our receive ring. Null if the link has no token left.
  static std::unique_ptr<LeaseHandle> Create(
      Terms terms, std::shared_ptr<linkgroup::Link> link,
      std::shared_ptr<linkgroup::Ring> ring);
  ~LeaseHandle();
  LeaseHandle(const LeaseHandle&) = delete;
  LeaseHandle& operator=(const LeaseHandle&) = delete;

  LeaseId id() const;
  linkgroup::Token token() const { return token_; }

  // Before Begin. `staging` is our copy of the peer's ring, and is null if the
  // link is mapped. The peer uses the first `receive_size` bytes of our ring.
  [[nodiscard]] Reason Connect(const PeerRing& peer,
                               std::shared_ptr<linkgroup::Ring> staging,
                               size_t receive_size);
  // Attaches to the socket, or ends at once and says why. `largest_size` bounds
  // the growth of the ring that we write to.
  [[nodiscard]] Reason Begin(ownership::OwnerId owner, size_t largest_size);

  // The rest comes after Begin.

  // For any notice about this lease, Release included.
  void OnNotice(const Notice& notice);
  void OnChannelClosed(Reason reason);
  void OnLinkActive();
  // For mailbox::Schedule with `at_once`.
  void OnScheduled();
  // These three return whether the lease needs ticks from now on.
  bool OnTcpEvent();
  // Someone says that it wants the socket with this inode.
  bool OnOwnershipRequest(Reason reason);
  bool Tick(Nanos now);
  uint64_t inode() const { return inode_; }
  // Starts a hand-back unless it has had traffic after `since`. Returns whether
  // it did.
  bool EndIfIdle(Nanos since);

  bool finished() const;
  // Whether the way that it finished casts doubt on the link.
  bool SuspectsLink() const;
  // Whether no thread here has a view of the rings, and no write of ours can
  // still land in the peer's.
  bool MayRelease() const;
  // Whether the peer needs our last notices to read the stream to its end.
  bool NeedsNoticesDelivered() const;

 private:
  LeaseHandle(std::shared_ptr<Lease> lease, linkgroup::Token token)
      : lease_(std::move(lease)), token_(token) {}

  std::shared_ptr<Lease> lease_;
  linkgroup::Token token_;
  uint64_t inode_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_LEASE_HANDLE_H_
