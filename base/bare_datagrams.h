// Keeps descriptors out of a Unix socket that anyone can send to.

#ifndef SMCSOCK_BASE_BARE_DATAGRAMS_H_
#define SMCSOCK_BASE_BARE_DATAGRAMS_H_

#include <sys/socket.h>

#include "base/sys.h"

namespace smcsock {

// Whoever reads a datagram closes the descriptors in it, and closing a socket
// with SO_LINGER blocks. Does nothing before Linux 6.16.
inline void RefuseDescriptors(int fd) {
  constexpr int kPassRights = 83;  // SO_PASSRIGHTS
  sys::SetIntOption(fd, SOL_SOCKET, kPassRights, 0);
}

}  // namespace smcsock

#endif  // SMCSOCK_BASE_BARE_DATAGRAMS_H_
