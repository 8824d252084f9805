// Ends every lease of the process. The waits for the peers overlap. Suspend
// upgrades first, unless new leases may begin meanwhile.

#ifndef SMCSOCK_SMC_PROCESS_ALL_LEASES_H_
#define SMCSOCK_SMC_PROCESS_ALL_LEASES_H_

#include "base/reason.h"

namespace smcsock::all_leases {

// Waits for nothing. Tails are read from their rings.
void EndLazily(Reason reason);
// Afterwards the kernel has every byte, or the connection is reset.
void EndNow(Reason reason);
void EndForExit();
// Before exec or daemon, which may fail, and then the tails are still wanted.
// `forks` says that a child will carry on with every socket.
void EndBeforeReplacement(Reason reason, bool forks);
// Returns whether no lease needs the progress thread any more. If `must`, that
// is so, but a silent peer costs a wait and then the bytes that it still owes.
bool LeaveLinks(Reason reason, bool must);

}  // namespace smcsock::all_leases

#endif  // SMCSOCK_SMC_PROCESS_ALL_LEASES_H_
