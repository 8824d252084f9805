// Rendezvous between hosts: rdma_cm finds the peer process, and both ends
// prove the shared key on a TCP connection of our own.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_REMOTE_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_REMOTE_H_

#include "base/clock.h"
#include "base/reason.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/rendezvous.h"

namespace smcsock::remote {

extern const Strategy kStrategy;

// How long the caller lets an attempt run.
inline constexpr Nanos kAttemptTime = 5 * kSecond;

// Why a rendezvous with this peer cannot work, or kNone: no usable key, no
// device, or it failed lately. For application threads, so it is quick, loads
// no library and leaves the key file alone.
Reason Obstacle(const Endpoint& peer);

// For the progress thread.
Started Offer(const FourTuple& tuple);
Started Probe(const FourTuple& tuple);

// Before setuid and its kin: reads the key, which the new user may be unable
// to. Loads no library.
void PrepareForConfinement();
// In a fork child: forgets the parent's devices without touching them.
void ResetAfterFork();

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_REMOTE_H_
