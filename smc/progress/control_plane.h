// All that the progress thread does, without the thread: the searches, the
// peers and the leases' turns. It carries each part's outcomes to the others.

#ifndef SMCSOCK_SMC_PROGRESS_CONTROL_PLANE_H_
#define SMCSOCK_SMC_PROGRESS_CONTROL_PLANE_H_

#include "base/clock.h"
#include "smc/mailbox/mailbox.h"
#include "smc/progress/lease_scheduler.h"
#include "smc/progress/pause_watch.h"
#include "smc/progress/peer_table.h"
#include "smc/progress/reactor.h"
#include "smc/progress/search_table.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

// Any thread may construct it. After that, one thread uses and destroys it, and
// lends it to others while it sleeps.
class ControlPlane {
 public:
  ControlPlane();
  ~ControlPlane() { Clear(Now()); }
  ControlPlane(const ControlPlane&) = delete;
  ControlPlane& operator=(const ControlPlane&) = delete;

  // Whether it got its descriptors.
  bool valid() const { return reactor_.valid() && ownership_requests_.valid(); }

  void Add(UpgradeRequest request, Nanos now);
  void ServeMailbox(Nanos now);
  void FailLinks() { peers_.FailLinks(); }
  // Ends every search and group.
  void Clear(Nanos now);

  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);
  // Sleeps until there is an event or `deadline` comes. Call Maintain next.
  // `held` is released meanwhile.
  void Wait(Nanos deadline, Mutex& held);

  // For the application's threads. None of these waits or starts a search.

  // These are as in PeerTable.
  bool Offer(const Candidate& candidate, Nanos now);
  bool HasRecentOffers(Nanos now) { return peers_.HasRecentOffers(now); }
  bool Answer(const Candidate& candidate, Nanos now);
  // Takes the answers to offers.
  void Pass(Nanos now);
  bool MayOffer() const { return peers_.MayOffer(); }
  bool MayAnswer() const { return peers_.MayAnswer(); }

  Reactor& reactor() { return reactor_; }
  bool ticking() const { return scheduler_.ticking(); }
  // Whether its thread has something to do that it does not know of.
  bool dirty() const { return peers_.dirty(); }
  bool idle() const { return peers_.empty() && searches_.empty(); }

 private:
  // Returns whether that has left a search with more to do.
  bool ForwardReport(Nanos now);
  void Recycle(Nanos now);

  Reactor reactor_;
  ownership::RequestBox ownership_requests_;
  PeerTable peers_;
  SearchTable searches_;
  LeaseScheduler scheduler_;
  Reactor::Watch ownership_watch_;
  mailbox::Requests requests_;
  PauseWatch pause_watch_{reactor_};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_CONTROL_PLANE_H_
