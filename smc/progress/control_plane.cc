#include "smc/progress/control_plane.h"

#include <algorithm>
#include <utility>

namespace smcsock {

ControlPlane::ControlPlane()
    : peers_(reactor_, ownership_requests_.id()),
      searches_(peers_, reactor_),
      scheduler_(peers_),
      ownership_watch_(reactor_, ownership_requests_.fd(), [this] {
        scheduler_.ServeRequests(ownership_requests_, Now());
      }) {}

void ControlPlane::Add(UpgradeRequest request, Nanos now) {
  searches_.Add(std::move(request), now);
}

void ControlPlane::ServeMailbox(Nanos now) {
  mailbox::Collect(requests_);
  for (const auto& [lease, at_once] : requests_.leases) {
    scheduler_.Schedule(lease, at_once, now);
  }
  for (const auto& link : requests_.links) peers_.WatchLink(link);
  // These would keep a link alive while we sleep.
  requests_.links.clear();
}

bool ControlPlane::Offer(const Candidate& candidate, Nanos now) {
  if (!peers_.Offer(candidate, nullptr, now)) return false;
  Recycle(now);
  return true;
}

bool ControlPlane::Answer(const Candidate& candidate, Nanos now) {
  peers_.ReceiveShared(now);
  if (!peers_.Answer(candidate, now)) return false;
  Recycle(now);
  return true;
}

void ControlPlane::Pass(Nanos now) { peers_.ReceiveShared(now); }

void ControlPlane::Recycle(Nanos now) {
  scheduler_.ExpectInlineLeases(now);
  ServeMailbox(now);
  peers_.Recycle(now);
}

void ControlPlane::Clear(Nanos now) {
  searches_.Clear();
  peers_.Clear(now);
  ForwardReport(now);
}

Nanos ControlPlane::Maintain(Nanos now) {
  scheduler_.TickIfDue(now);
  // The searches go first, so that their proposals leave in this turn.
  Nanos next = searches_.Maintain(now);
  next = std::min(next, peers_.Maintain(now));
  if (ForwardReport(now) || peers_.dirty()) return now;
  return std::min(next, scheduler_.next_tick());
}

void ControlPlane::Wait(Nanos deadline, Mutex& held) {
  reactor_.RunOnce(
      deadline, [this](LeaseId id) { scheduler_.OnTcpEvent(id, Now()); },
      &held);
  // Later, an outcome could be taken for that of the socket's next request.
  ForwardReport(Now());
}

bool ControlPlane::ForwardReport(Nanos now) {
  const PeerReport report = peers_.TakeReport();
  if (report.short_of_rings) scheduler_.ReclaimRings(now);
  bool searching = false;
  for (const UpgradeOutcome& outcome : report.outcomes) {
    searching |= searches_.OnOutcome(outcome, now);
  }
  return searching;
}

}  // namespace smcsock
