#include "smc/rendezvous/remote/rdma_availability.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/rendezvous/remote/key_cache.h"
#include "wr/verbs/cm_id.h"

namespace smcsock::remote::rdma_availability {
namespace {

constexpr Nanos kRefreshInterval = kSecond;
constexpr Nanos kLibraryPause = 60 * kSecond;

constinit Mutex mutex{LockRank::kRdmaAvailability};
constinit KeyCache key_cache ABSL_GUARDED_BY(mutex);
constinit PeerHistory history ABSL_GUARDED_BY(mutex);
constinit bool has_device ABSL_GUARDED_BY(mutex) = false;
constinit Nanos next_device_check ABSL_GUARDED_BY(mutex) = 0;
constinit Nanos next_key_check ABSL_GUARDED_BY(mutex) = 0;
constinit Nanos no_library_until ABSL_GUARDED_BY(mutex) = 0;

Reason CheckDevice() {
  // rdma-core loads drivers and opens logs that the caller's environment names.
  if (getauxval(AT_SECURE) != 0) return Reason::kPrivileged;
  const Lock lock(mutex);
  const Nanos now = Now();
  if (now >= next_device_check) {
    next_device_check = now + kRefreshInterval;
    has_device = sys::Access(wr::kCmDevice, F_OK) == 0;
  }
  if (!has_device) return Reason::kNoRdmaDevice;
  return now < no_library_until ? Reason::kNoRdmaLibrary : Reason::kNone;
}

// The file may be on a server that hangs, so the lock is free meanwhile.
void RefreshKey(bool freeze) {
  KeyCache copy;
  {
    const Lock lock(mutex);
    if (!freeze && Now() < next_key_check) return;
    copy = key_cache;
  }
  const bool changed = copy.Refresh();
  if (freeze) copy.Freeze();
  const Lock lock(mutex);
  if (key_cache.frozen()) return;
  key_cache = copy;
  next_key_check = Now() + kRefreshInterval;
  // A new key may mend what failed with the old one.
  if (changed) history = {};
}

}  // namespace

Reason CheckHost(key::Key& key) {
  const SignalDeferral deferral;
  if (const Reason reason = CheckDevice(); reason != Reason::kNone)
    return reason;
  RefreshKey(/*freeze=*/false);
  const Lock lock(mutex);
  key = key_cache.key();
  return key_cache.reason();
}

Reason KnownObstacle(const Endpoint& peer) {
  const SignalDeferral deferral;
  if (const Reason reason = CheckDevice(); reason != Reason::kNone)
    return reason;
  const Lock lock(mutex);
  const Nanos now = Now();
  if (key_cache.reason() == Reason::kNoKey && now < next_key_check) {
    return Reason::kNoKey;
  }
  return history.Obstacle(peer, now);
}

Reason LastFinding(const Endpoint& peer) {
  const SignalDeferral deferral;
  const Lock lock(mutex);
  return history.LastFinding(peer, Now());
}

void FreezeKey() {
  const SignalDeferral deferral;
  if (CheckDevice() == Reason::kNone) RefreshKey(/*freeze=*/true);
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
