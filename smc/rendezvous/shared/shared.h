// Rendezvous between network namespaces on one host, through a folder that both
// ends mount. Addresses, uids and pids may all differ between the two, so each
// connection is proven by the SYN that opened it (smc/socket/syn/).

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_SHARED_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_SHARED_H_

#include "smc/rendezvous/rendezvous.h"

namespace smcsock::shared {

extern const Strategy kStrategy;

// Whether a folder is set, and the other end is not in this network namespace.
// The addresses cannot tell: a published port has one of the host's own.
bool PeerIsElsewhere(const ConnectionEnd& end);

// Leaves nothing of this process in the folder. Call it before exit or exec.
void LeaveFolder();

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_SHARED_H_
