// How an application's thread gets a spare lease for a new connection, without
// waking or waiting for anybody.

#ifndef SMCSOCK_SMC_PROGRESS_SPARE_REQUEST_H_
#define SMCSOCK_SMC_PROGRESS_SPARE_REQUEST_H_

#include "smc/socket/socket.h"

namespace smcsock {

// Call it between system calls, holding no lock, when the trigger says so.
void RequestSpare(Socket& socket);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SPARE_REQUEST_H_
