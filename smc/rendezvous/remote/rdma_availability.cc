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

constexpr Nanos kLibraryPause = 60 * kSecond;

constinit Mutex mutex{LockRank::kRdmaAvailability};
constinit KeyCache key_cache;
constinit PeerHistory history;
constinit bool has_device = false;
constinit Nanos next_look = 0;
constinit Nanos no_library_until = 0;

struct Guard {
  SignalDeferral deferral;
  Lock lock{mutex};
};

void Look() {
  next_look = Now() + kSecond;
  // A new key may mend what failed with the old one.
  if (key_cache.Refresh()) history = {};
  has_device = key_cache.reason() == Reason::kNone &&
               sys::Call(SYS_access, "/dev/infiniband/rdma_cm", F_OK) == 0;
}

}  // namespace

Reason CheckHost(key::Key& key) {
  // rdma-core loads drivers and opens logs that the caller's environment names.
  if (getauxval(AT_SECURE) != 0) return Reason::kPrivileged;
  const Guard guard;
  const Nanos now = Now();
  if (now >= next_look) Look();
  if (key_cache.reason() != Reason::kNone) return key_cache.reason();
  if (!has_device) return Reason::kNoRdmaDevice;
  if (now < no_library_until) return Reason::kNoRdmaLibrary;
  key = key_cache.key();
  return Reason::kNone;
}

Reason CheckPeer(const Endpoint& peer) {
  const Guard guard;
  return history.Obstacle(peer, Now());
}

void FreezeKey() {
  const Guard guard;
  Look();
  key_cache.Freeze();
}

void NoteMissingLibrary() {
  const Guard guard;
  no_library_until = Now() + kLibraryPause;
}

void NoteSetback(const Endpoint& peer, Setback setback, Reason reason) {
  const Guard guard;
  history.NoteSetback(peer, setback, reason, Now());
}

void NoteMeeting(const Endpoint& peer) {
  const Guard guard;
  history.NoteMeeting(peer, Now());
}

void ResetAfterFork() { mutex.ResetAfterFork(); }

}  // namespace smcsock::remote::rdma_availability
