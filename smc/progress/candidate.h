// A socket that might be upgraded, and the checks that it must pass.

#ifndef SMCSOCK_SMC_PROGRESS_CANDIDATE_H_
#define SMCSOCK_SMC_PROGRESS_CANDIDATE_H_

#include "base/reason.h"
#include "smc/clc/exchange.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/socket/socket.h"

namespace smcsock {

// Its methods take the socket's locks, so hold none.
struct Candidate {
  // kNone unless IPsec or a tunnel may protect it.
  Reason CheckPath(bool same_namespace) const;

  struct Examined {
    Reason refusal = Reason::kNone;
    RingSizes sizes;
  };
  // Checks that this peer may have a lease on it, and chooses a ring size.
  Examined Examine(const PeerTraits& peer) const;
  // The same for a spare whose ring we would write to has this size. What the
  // socket itself has against a lease shows when that begins.
  Examined ExamineForSpare(const PeerTraits& peer, size_t ring_size) const;
  // Ends the attempt: records why, and lets the socket ask again after a pause.
  void ReportFailure(Reason reason) const;

  SocketRef socket;
  ConnectionEnd end;
  ServiceHistory* service = nullptr;
  bool is_early = false;  // See Trigger.
};

// How an attempt to upgrade a socket has ended. kNone means that it has a
// lease.
struct UpgradeOutcome {
  SocketRef socket;
  Reason reason = Reason::kNone;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_CANDIDATE_H_
