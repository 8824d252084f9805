// The application thread's part of an upgrade.

#ifndef SMCSOCK_SMC_PROGRESS_UPGRADE_REQUEST_H_
#define SMCSOCK_SMC_PROGRESS_UPGRADE_REQUEST_H_

#include "smc/socket/socket.h"

namespace smcsock {

// Begins an attempt to upgrade the socket, if one is due. Hold no lock.
void RequestUpgrade(Socket& socket);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_UPGRADE_REQUEST_H_
