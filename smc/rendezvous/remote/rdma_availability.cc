#include "smc/rendezvous/remote/rdma_availability.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/rendezvous/remote/key_cache.h"

namespace smcsock::remote::rdma_availability {
namespace {

constexpr Nanos kRefreshInterval = kSecond;
constexpr Nanos kLibraryPause = 60 * kSecond;

constinit Mutex mutex{LockRank::kRdmaAvailability};
constinit KeyCache key_cache ABSL_GUARDED_BY(mutex);
constinit PeerHistory history ABSL_GUARDED_BY(mutex);
constinit bool has_device ABSL_GUARDED_BY(mutex) = false;
constinit Nanos next_refresh ABSL_GUARDED_BY(mutex) = 0;
constinit Nanos no_library_until ABSL_GUARDED_BY(mutex) = 0;

void Refresh() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  next_refresh = Now() + kRefreshInterval;
  // A new key may mend what failed with the old one.
  if (key_cache.Refresh()) history = {};
  has_device = key_cache.reason() == Reason::kNone &&
               sys::Call(SYS_access, "/dev/infiniband/rdma_cm", F_OK) == 0;
}

}  // namespace

Reason CheckHost(key::Key& key) {
  // rdma-core loads drivers and opens logs that the caller's environment names.
  if (getauxval(AT_SECURE) != 0) return Reason::kPrivileged;
  const SignalDeferral deferral;
  const Lock lock(mutex);
  const Nanos now = Now();
  if (now >= next_refresh) Refresh();
  if (key_cache.reason() != Reason::kNone) return key_cache.reason();
  if (!has_device) return Reason::kNoRdmaDevice;
  if (now < no_library_until) return Reason::kNoRdmaLibrary;
  key = key_cache.key();
  return Reason::kNone;
}

Reason CheckPeer(const Endpoint& peer) {
  const SignalDeferral deferral;
  const Lock lock(mutex);
  return history.Obstacle(peer, Now());
}

void FreezeKey() {
  const SignalDeferral deferral;
  const Lock lock(mutex);
  Refresh();
  key_cache.Freeze();
}

void NoteMissingLibrary() {
  const SignalDeferral deferral;
  const Lock lock(mutex);
  no_library_until = Now() + kLibraryPause;
}

void NoteSetback(const Endpoint& peer, Setback setback, Reason reason) {
  const SignalDeferral deferral;
  const Lock lock(mutex);
  history.NoteSetback(peer, setback, reason, Now());
}

void NoteSuccess(const Endpoint& peer) {
  const SignalDeferral deferral;
  const Lock lock(mutex);
  history.NoteSuccess(peer, Now());
}

void ResetAfterFork() { mutex.ResetAfterFork(); }

}  // namespace smcsock::remote::rdma_availability
