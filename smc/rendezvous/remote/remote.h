// Rendezvous between hosts: librdmacm finds the peer process, and both ends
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
// device, or it failed lately. For application threads, so it is quick and
// loads no library.
Reason Obstacle(const Endpoint& peer);

// For the progress thread.
Started Offer(const FourTuple& tuple);
Started Probe(const FourTuple& tuple);

// Before setuid or chroot: reads the key and loads the libraries, if there is a
// key. The caller has destroyed every attempt, channel and device.
void PrepareForConfinement();
// Closes what librdmacm keeps open. No attempt may exist, or start meanwhile.
void ReleaseDescriptors();
// In a fork child: forgets the parent's devices without touching them.
void ResetAfterFork();

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_REMOTE_H_
