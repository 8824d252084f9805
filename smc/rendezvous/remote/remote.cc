#include "smc/rendezvous/remote/remote.h"

#include "smc/rendezvous/remote/rdma_availability.h"
#include "wr/verbs/device.h"

namespace smcsock::remote {

constinit const Strategy kStrategy{
    .applies = [](const ConnectionEnd&) { return true; },
    .obstacle = [](const ConnectionEnd& end) { return Obstacle(end.there()); },
    .offer = [](const ConnectionEnd& end) { return Offer(end.tuple); },
    .probe = [](const ConnectionEnd& end) { return Probe(end.tuple); },
    .reset_after_fork = ResetAfterFork,
    .attempt_time = kAttemptTime,
    .probe_is_immediate = false,
    .same_namespace = false,
    .exclusive = false};

Reason Obstacle(const Endpoint& peer) {
  return rdma_availability::KnownObstacle(peer);
}

void PrepareForConfinement() { rdma_availability::FreezeKey(); }

void ResetAfterFork() {
  rdma_availability::ResetAfterFork();
  wr::ForgetVerbsAfterFork();
}

}  // namespace smcsock::remote
