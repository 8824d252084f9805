// This process's peers, and the way from a lease's id to the lease.

#ifndef SMCSOCK_SMC_PROGRESS_PEER_TABLE_H_
#define SMCSOCK_SMC_PROGRESS_PEER_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/reason.h"
#include "smc/progress/candidate.h"
#include "smc/progress/lease_directory.h"
#include "smc/progress/offered_connections.h"
#include "smc/progress/peer.h"
#include "smc/progress/reactor.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/ring/liveness.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

// It holds the process's liveness word, so the thread that calls Add must be
// the one that destroys it.
class PeerTable {
 public:
  PeerTable(Reactor& reactor, ownership::OwnerId owner);

  // Why a rendezvous for this socket may not add a peer, or kNone.
  Reason Obstacle(const Candidate& origin) const;
  Peer& Add(FoundPeer found, const Candidate& origin, Nanos now);
  Peer* Find(PeerId id);
  // A peer, not among `tried`, that has accepted connections to this address.
  Peer* Guess(const Endpoint& acceptor, std::span<const PeerId> tried,
              Nanos now);
  // `added` has just said Hello. If we have a good channel to its process
  // already, closes the new one. Returns the peer that remains.
  Peer& Merge(Peer& added, Nanos now);

  // Offers the connection to each peer that has served its address, and to
  // `also`, which may be null. Returns whether there was any.
  bool Offer(const Candidate& candidate, Peer* also, Nanos now);
  // Whether any peer has offered a connection lately.
  bool HasRecentOffers(Nanos now);
  // Gives it a spare lease, if some peer has offered it.
  bool Answer(const Candidate& candidate, Nanos now);
  void ReceiveShared(Nanos now);
  void Recycle(Nanos now);
  // Whether Offer or Answer has a chance.
  bool MayOffer() const;
  bool MayAnswer() const;

  // Returns what `action` does, or false if there is no such lease.
  bool WithLease(LeaseId id, absl::FunctionRef<bool(LeaseHandle&)> action);
  const LeaseDirectory& leases() const { return leases_; }
  void WatchLink(const std::shared_ptr<linkgroup::Link>& link);
  void FailLinks();
  // Ends every group.
  void Clear(Nanos now);

  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);
  // What has happened since the last call, among all peers.
  PeerReport TakeReport();
  bool dirty() const;
  bool empty() const { return peers_.empty(); }

 private:
  void CollectReports();

  Reactor& reactor_;
  const ownership::OwnerId owner_;
  const uint64_t process_id_;
  std::unique_ptr<OwnLiveness> liveness_;
  LeaseDirectory leases_;
  OfferedConnections offered_;
  std::map<PeerId, Peer> peers_;  // Oldest first.
  Nanos last_offer_ = 0;
  PeerReport report_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_PEER_TABLE_H_
