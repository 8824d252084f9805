// The accepted sockets that a Proposal may name. All calls need the descriptor
// table's lock.

#ifndef SMCSOCK_SMC_PROGRESS_ACCEPTORS_H_
#define SMCSOCK_SMC_PROGRESS_ACCEPTORS_H_

#include "smc/protocol/four_tuple.h"
#include "smc/socket/socket.h"

namespace smcsock::acceptors {

void List(Socket& socket, const FourTuple& tuple);
void Unlist(Socket& socket);
Socket* Find(const FourTuple& tuple);
void ResetAfterFork();

}  // namespace smcsock::acceptors

#endif  // SMCSOCK_SMC_PROGRESS_ACCEPTORS_H_
