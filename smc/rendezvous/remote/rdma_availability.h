// Whether a rendezvous between hosts can work: whether this process has the
// key, a device and the libraries, and how earlier attempts went. Any thread
// may call these.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_RDMA_AVAILABILITY_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_RDMA_AVAILABILITY_H_

#include "base/reason.h"
#include "smc/key/key_file.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/remote/peer_history.h"

namespace smcsock::remote::rdma_availability {

// Gives kNone and the key, or what this host lacks. Looks at the key file at
// most once a second, which may block: it is not for the application's threads.
[[nodiscard]] Reason CheckHost(key::Key& key);
// What is known to stand in the way, without touching the key file.
[[nodiscard]] Reason KnownObstacle(const Endpoint& peer);
// See PeerHistory.
[[nodiscard]] Reason LastFinding(const Endpoint& peer);
// If there is a device, looks now, and keeps a good key whatever becomes of the
// file.
void FreezeKey();

void NoteMissingLibrary();
void NoteSetback(const Endpoint& peer, Setback setback, Reason reason);
void NoteSuccess(const Endpoint& peer);
void ResetAfterFork();

}  // namespace smcsock::remote::rdma_availability

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_RDMA_AVAILABILITY_H_
