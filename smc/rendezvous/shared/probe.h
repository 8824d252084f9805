// The acceptor's half: a call to the offer that has its SYN's name, and a
// proof.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_PROBE_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_PROBE_H_

#include "smc/rendezvous/rendezvous.h"

namespace smcsock::shared {

Started Probe(const ConnectionEnd& end);

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_PROBE_H_
