// How the application's calls return a socket to the kernel. All of these take
// the socket's locks, and defer signals.

#ifndef SMCSOCK_SMC_SOCKET_HAND_BACK_H_
#define SMCSOCK_SMC_SOCKET_HAND_BACK_H_

#include "base/clock.h"
#include "base/reason.h"
#include "smc/lease/gate.h"
#include "smc/socket/socket.h"

namespace smcsock {

// Ends what can be ended without waiting.
void BeginHandBack(Socket& socket, Socket::Need need, Reason reason);
// Also waits until `need` is met, which it forces some time after `began`.
// kEndLazily is met once our own bytes are in the kernel, however long that
// takes.
void FinishHandBack(Socket& socket, Socket::Need need, Reason reason,
                    Nanos began);
// For a write that has landed in a ring which the reader may have left. If it
// has, the bytes are not sent until they are in the kernel.
void ResendLastWrite(Socket& socket);
// What to hand back with before this process lets go of the socket.
inline Socket::Need NeedForClose(const Socket& socket) {
  return socket.shared() ? Socket::Need::kClose : Socket::Need::kDiscard;
}

// Keeps new leases away for as long as it lives, and ends the present one. With
// kEndLazily it does not wait, so a re-send may be pending and reading may
// still need the lease.
class Hold {
 public:
  Hold(Socket& socket, Reason reason, Socket::Need need);
  // Holds without ending anything.
  explicit Hold(Socket& socket) : pass_(socket.slot().holds) {}

  void Release() { pass_.Leave(); }

 private:
  Gate::Pass pass_;
};

// Before shutdown with SHUT_RD or SHUT_RDWR. Input that came later would be
// answered with a reset, so the peer is spared its re-send.
void StopReceiving(Socket& socket);

// Hands back for good. `everywhere` binds every holder, also after exec.
void Pin(Socket& socket, Reason reason, bool everywhere,
         Socket::Need need = Socket::Need::kEndNow);

// After kEndLazily. Makes the lease do without its link and the progress
// thread, and returns whether it does. With `force`, bytes that have yet to
// arrive become a reset.
bool LeaveLink(Socket& socket, bool force);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_HAND_BACK_H_
