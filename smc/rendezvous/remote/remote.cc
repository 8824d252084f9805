#include "smc/rendezvous/remote/remote.h"

#include <cerrno>

#include "base/signal_deferral.h"
#include "smc/rendezvous/remote/attempt_base.h"
#include "smc/rendezvous/remote/cm_library.h"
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
  key::Key key{};
  const Reason reason = rdma_availability::CheckHost(key);
  return reason != Reason::kNone ? reason : rdma_availability::CheckPeer(peer);
}

void PrepareForConfinement() {
  const SignalDeferral deferral;
  const int saved_errno = errno;
  // The kernel refuses contexts that were opened with other credentials.
  CmLibrary::Unload();
  rdma_availability::FreezeKey();
  if (key::Key key{}; rdma_availability::CheckHost(key) == Reason::kNone) {
    (void)LoadLibraries();
  }
  errno = saved_errno;
}

void ReleaseDescriptors() {
  const SignalDeferral deferral;
  CmLibrary::Unload();
}

void ResetAfterFork() {
  rdma_availability::ResetAfterFork();
  CmLibrary::ResetAfterFork();
  wr::ForgetVerbsAfterFork();
}

}  // namespace smcsock::remote
