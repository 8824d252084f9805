#include "smc/rendezvous/remote/remote.h"

#include <cerrno>

#include "base/signal_deferral.h"
#include "smc/rendezvous/remote/attempt_base.h"
#include "smc/rendezvous/remote/cm_library.h"
#include "smc/rendezvous/remote/prospects.h"
#include "wr/verbs/device.h"

namespace smcsock::remote {

Reason Obstacle(const Endpoint& peer) {
  key::Key key{};
  const Reason reason = prospects::CheckHost(key);
  return reason != Reason::kNone ? reason : prospects::CheckPeer(peer);
}

void PrepareForConfinement() {
  const SignalDeferral deferral;
  const int saved_errno = errno;
  // The kernel refuses contexts that were opened with other credentials.
  CmLibrary::Unload();
  prospects::FreezeKey();
  if (key::Key key{}; prospects::CheckHost(key) == Reason::kNone) {
    (void)LoadLibraries();
  }
  errno = saved_errno;
}

void ReleaseDescriptors() {
  const SignalDeferral deferral;
  CmLibrary::Unload();
}

void ResetAfterFork() {
  prospects::ResetAfterFork();
  CmLibrary::ResetAfterFork();
  wr::ForgetVerbsAfterFork();
}

}  // namespace smcsock::remote
