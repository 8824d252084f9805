#include "smc/progress/candidate.h"

#include <algorithm>
#include <bit>

#include "base/settings.h"
#include "smc/rendezvous/protection.h"
#include "smc/socket/lease_slot.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

Reason Prove(const Candidate& candidate, const PeerTraits& peer) {
  // The kernel would search long for a socket that has been closed.
  if (!candidate.socket.valid()) return Reason::kShutdown;
  const Reason reason = peer.verify(candidate.end);
  // Two connections to one peer can take different paths.
  return reason != Reason::kNone ? reason
                                 : candidate.CheckPath(peer.same_namespace);
}

// Under the socket's locks.
RingSizes ChooseSizes(Socket& socket) {
  // All of a ring must fit into TCP at a hand-back.
  const size_t capacity =
      std::bit_floor(std::max(tcp::ResendCapacity(socket.fd()), kMinRingSize));
  const size_t largest = std::min(Trigger::kBulkRingSize, capacity);
  return {.wanted = std::min(socket.trigger().WantedRingSize(), capacity),
          .largest = settings().ring_size != 0 ? 0 : largest};
}

}  // namespace

Reason Candidate::CheckPath(bool same_namespace) const {
  SocketPath path;
  {
    const Socket::Locked locked(*socket.socket);
    if (!socket.valid()) return Reason::kShutdown;
    path = SocketPath::Of(socket.socket->fd(), end.tuple, end.is_opener,
                          same_namespace);
  }
  return CheckProtection(path);
}

void Candidate::ReportFailure(Reason reason) const {
  const Socket::Locked locked(*socket.socket);
  if (socket.valid()) socket.socket->AttemptFailed(reason);
}

Candidate::Examined Candidate::Examine(const PeerTraits& peer) const {
  if (const Reason reason = Prove(*this, peer); reason != Reason::kNone) {
    return {reason};
  }
  Socket& target = *socket.socket;
  const Socket::Locked locked(target);
  if (!socket.valid()) return {Reason::kShutdown};
  if (const Reason reason = FindObstacle(target); reason != Reason::kNone) {
    return {reason};
  }
  return {.sizes = ChooseSizes(target)};
}

Candidate::Examined Candidate::ExamineForSpare(const PeerTraits& peer,
                                               size_t ring_size) const {
  if (const Reason reason = Prove(*this, peer); reason != Reason::kNone) {
    return {reason};
  }
  const Socket::Locked locked(*socket.socket);
  if (!socket.valid()) return {Reason::kShutdown};
  const RingSizes sizes = ChooseSizes(*socket.socket);
  if (sizes.wanted < ring_size) return {Reason::kResizing};
  return {.sizes = sizes};
}

}  // namespace smcsock
