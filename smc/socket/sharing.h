// A socket that other processes may hold too. Before a process uses such a
// socket it claims it, which ends any other process's lease (see
// smc/tcp/ownership.h).

#ifndef SMCSOCK_SMC_SOCKET_SHARING_H_
#define SMCSOCK_SMC_SOCKET_SHARING_H_

#include "base/reason.h"
#include "smc/socket/socket.h"

namespace smcsock {

// These take the socket's locks.

// Inside a SignalDeferral.
void BeforeFork(Socket& socket);
// It has come from another process, or is about to go to one.
void MarkShared(Socket& socket);
// After closing one of several descriptors, which dropped our record locks.
void Relock(Socket& socket);

// Afterwards the socket may have a lease, on a tail that we have inherited.
void ClaimNow(Socket& socket, Reason reason);
// Before any use. Returns whether it may have taken a wait.
inline bool Claim(Socket& socket, Reason reason = Reason::kShared) {
  if (!socket.sharing().needs_claim) [[likely]] {
    return false;
  }
  ClaimNow(socket, reason);
  return true;
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_SHARING_H_
