// The TCP connection under a control channel. Nothing here blocks.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_CONTROL_SOCKET_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_CONTROL_SOCKET_H_

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "linkgroup/control_channel.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock::remote {

struct Listener {
  PrivateFd socket;  // Invalid on failure.
  uint16_t port = 0;
};

// Both use the address of `local`. Without `ports`, the kernel picks one.
Listener Listen(Endpoint local, const PortList& ports = {});
// The socket turns writable once it is connected, or has failed to.
PrivateFd StartConnecting(Endpoint local, const Endpoint& peer);

struct Accepted {
  PrivateFd socket;
  bool stuck = false;  // A caller waits, but there is no descriptor for it.
};

// Takes one caller, and hangs up unless it is at the address of `peer`.
Accepted AcceptFrom(int listener, const Endpoint& peer);

// Whether the other host has left seconds of probes or retransmissions
// unanswered.
bool IsSilent(int socket);

// Both go on from `done`, advance it, and give kDone at the end of `bytes`.
using IoResult = linkgroup::ControlChannel::Result;
[[nodiscard]] IoResult ReadRest(int socket, MutableBytes bytes, size_t& done);
[[nodiscard]] IoResult WriteRest(int socket, Bytes bytes, size_t& done);

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_CONTROL_SOCKET_H_
