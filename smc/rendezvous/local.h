// Rendezvous on one host: an abstract Unix socket named after the 4-tuple.
// Anyone can take such a name, so each end checks that the channel's other end
// belongs to the user who owns the TCP connection's other end.

#ifndef SMCSOCK_SMC_RENDEZVOUS_LOCAL_H_
#define SMCSOCK_SMC_RENDEZVOUS_LOCAL_H_

#include "smc/rendezvous/rendezvous.h"

namespace smcsock::local {

extern const Strategy kStrategy;

}  // namespace smcsock::local

#endif  // SMCSOCK_SMC_RENDEZVOUS_LOCAL_H_
