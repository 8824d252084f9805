// Tells a transparent proxy, which shows both ends the same addresses and
// ports. Each host adds a secret offset to the timestamps in its TCP segments,
// so the SYN that the acceptor got must fit the opener's clock.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_PROXY_CHECK_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_PROXY_CHECK_H_

#include <cstdint>

#include "base/reason.h"
#include "smc/rendezvous/rendezvous.h"

namespace smcsock::remote {

// Both take the socket's send lock.

// What the opener's next segment would carry, or 0 if that cannot be compared.
uint32_t CurrentTimestamp(const ConnectionEnd& end);
// For the acceptor: kNone if the SYN fits, and otherwise kUnproven.
Reason CheckTimestamp(const ConnectionEnd& end, uint32_t openers);

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_PROXY_CHECK_H_
