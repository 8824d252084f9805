// The process's tracked sockets.

#ifndef SMCSOCK_SMC_SOCKET_ALL_SOCKETS_H_
#define SMCSOCK_SMC_SOCKET_ALL_SOCKETS_H_

#include "absl/functional/function_ref.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/socket.h"

namespace smcsock {

// Calls `visit` once for each socket, taking no lock.
inline void ForEachSocket(absl::FunctionRef<void(Socket&)> visit) {
  for (int fd = FdTable::Next(0); fd >= 0; fd = FdTable::Next(fd + 1)) {
    auto* socket = FdTable::Get<Socket>(fd);
    if (socket != nullptr && socket->fd() == fd) visit(*socket);
  }
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_ALL_SOCKETS_H_
