// The opener's half: a socket in the folder, and a proof with each caller.

#ifndef SMCSOCK_SMC_RENDEZVOUS_SHARED_OFFER_H_
#define SMCSOCK_SMC_RENDEZVOUS_SHARED_OFFER_H_

#include "smc/rendezvous/rendezvous.h"

namespace smcsock::shared {

Started Offer(const ConnectionEnd& end);

}  // namespace smcsock::shared

#endif  // SMCSOCK_SMC_RENDEZVOUS_SHARED_OFFER_H_
