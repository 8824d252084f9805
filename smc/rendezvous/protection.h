// Tells whether IPsec or a tunnel protects a TCP connection. A ring's bytes
// would go around either, so such a connection stays on TCP.

#ifndef SMCSOCK_SMC_RENDEZVOUS_PROTECTION_H_
#define SMCSOCK_SMC_RENDEZVOUS_PROTECTION_H_

#include <cstdint>

#include "base/reason.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/routes.h"

namespace smcsock {

// What a socket knows of the way that its packets take.
struct SocketPath {
  // `is_local`: whether the other end is in this network namespace.
  static SocketPath Of(int fd, const FourTuple& tuple, bool is_opener,
                       bool is_local);

  RouteKey key;
  bool is_local = false;
  uint32_t mtu = 0;
  int arrival_interface = 0;  // Of the SYN. Only the acceptor knows it.
};

// kNone if the connection is sure to have no such protection. It may ask
// Routes, so hold no socket's lock.
Reason CheckProtection(const SocketPath& path);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_PROTECTION_H_
