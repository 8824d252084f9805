// Finding the process at the other end of a connection.
//
// An opener first proposes to the groups that have served the same address, and
// only then makes an offer. An acceptor probes for that offer.

#include <algorithm>
#include <utility>

#include "smc/progress/switchboard.h"
#include "smc/rendezvous/local.h"
#include "smc/rendezvous/remote/remote.h"

namespace smcsock {
namespace {

constexpr size_t kMostAttempts = 16;
constexpr size_t kMostGuesses = 4;
constexpr ptrdiff_t kMostSessionsPerSocket = 4;
// A group needs a channel and two links, and a few more for a moment.
constexpr int kDescriptorsPerGroup = 8;
constexpr Nanos kProposalTime = 5 * kSecond;
constexpr Nanos kQueueTime = 200 * kMillisecond;
constexpr Nanos kFirstProbeDelay = 100 * kMicrosecond;
constexpr Nanos kLastProbeDelay = 500 * kMillisecond;

constinit uint32_t last_session_id = 0;

// An attempt lasts seconds, and the socket's reason should be true meanwhile.
void Explain(const SocketRef& ref, Reason reason) {
  const Socket::Locked locked(*ref.socket);
  if (ref.valid() && (reason != Reason::kNoAnswer ||
                      ref.socket->reason() == Reason::kLittleTraffic)) {
    ref.socket->SetReasonUnlessLeased(reason);
  }
}

}  // namespace

Switchboard::Suitor* Switchboard::FindSuitor(const SocketRef& socket) {
  const auto found = suitors_.find(socket.socket);
  return found != suitors_.end() &&
                 found->second.candidate.socket.generation == socket.generation
             ? &found->second
             : nullptr;
}

void Switchboard::Court(Petition petition) {
  const Candidate& candidate = petition.candidate;
  if (petition.meeting) {
    const Reason obstacle = SessionObstacle(candidate);
    if (obstacle != Reason::kNone) return OnOutcome(candidate.socket, obstacle);
    AddSession(candidate, std::move(*petition.meeting));
    return;
  }
  if (const auto stale = suitors_.find(candidate.socket.socket);
      stale != suitors_.end()) {
    Dismiss(stale->second, Reason::kNone);
  }
  Suitor& suitor = suitors_[candidate.socket.socket];
  suitor.candidate = candidate;
  suitor.is_local = petition.is_local;
  if (candidate.end.is_opener) return Seek(suitor);
  if (!suitor.is_local) return StartAttempt(suitor);
  suitor.probe_delay = kFirstProbeDelay;
  suitor.deadline = Now() + suitor.probe_delay;
}

// Every probe may meet an offer, so a peer could otherwise have any number of
// sessions for one connection, and leave the others no descriptor.
Reason Switchboard::SessionObstacle(const Candidate& candidate) const {
  if (PrivateFd::Spare() < kDescriptorsPerGroup) return Reason::kNoDescriptors;
  return std::ranges::count(sessions_, candidate.end.inode, &Session::founder) <
                 kMostSessionsPerSocket
             ? Reason::kNone
             : Reason::kNegotiating;
}

Session& Switchboard::AddSession(const Candidate& candidate, Meeting meeting) {
  return sessions_.emplace_back(*this, std::move(meeting), candidate.end,
                                ++last_session_id, process_id_);
}

void Switchboard::Seek(Suitor& suitor) {
  const Nanos now = Now();
  for (Session& session : sessions_) {
    if (suitor.tried.size() < kMostGuesses && session.Usable(now) &&
        session.HasServed(suitor.candidate.end.tuple.acceptor) &&
        std::ranges::count(suitor.tried, session.id()) == 0) {
      return Propose(suitor, session);
    }
  }
  StartAttempt(suitor);
}

void Switchboard::Propose(Suitor& suitor, Session& session) {
  // That is no failure, so it earns no back-off.
  if (session.Crowded()) {
    suitor.candidate.socket.socket->trigger().Postpone(Now(), kQueueTime);
    return Dismiss(suitor, Reason::kNone);
  }
  suitor.tried.push_back(session.id());
  suitor.deadline = Now() + kProposalTime;
  suitors_changed_ = true;
  const Reason refusal = session.Propose(suitor.candidate);
  if (refusal != Reason::kNone) OnOutcome(suitor.candidate.socket, refusal);
}

void Switchboard::OnOutcome(const SocketRef& socket, Reason reason) {
  Suitor* suitor = FindSuitor(socket);
  if (suitor == nullptr) {
    const Socket::Locked locked(*socket.socket);
    if (socket.valid()) socket.socket->SetReasonUnlessLeased(reason);
    return;
  }
  const bool wrong_guess =
      suitor->candidate.end.is_opener && !suitor->has_offered &&
      (reason == Reason::kNoAnswer || reason == Reason::kPeerUid ||
       reason == Reason::kPeerGone || reason == Reason::kLinkFailed);
  wrong_guess ? Seek(*suitor) : Dismiss(*suitor, reason);
}

void Switchboard::StartAttempt(Suitor& suitor) {
  // Offers for sockets that have closed are found out only now.
  for (auto it = suitors_.begin();
       attempts_ >= kMostAttempts && it != suitors_.end();) {
    Suitor& other = (it++)->second;
    if (other.attempt != nullptr && !other.candidate.socket.valid()) {
      Dismiss(other, Reason::kShutdown);
    }
  }
  if (attempts_ >= kMostAttempts) return Dismiss(suitor, Reason::kNegotiating);
  const Reason obstacle = SessionObstacle(suitor.candidate);
  if (obstacle != Reason::kNone) return Dismiss(suitor, obstacle);
  // Each proposal is checked anyway. This spares a search that cannot succeed.
  const Reason protection =
      suitor.is_local ? Reason::kNone : suitor.candidate.Protection(false);
  if (protection != Reason::kNone) return Dismiss(suitor, protection);
  const local::End& end = suitor.candidate.end;
  Started started = suitor.is_local ? local::Offer(end)
                    : end.is_opener ? remote::Offer(end.tuple)
                                    : remote::Probe(end.tuple);
  if (started.attempt == nullptr) return Dismiss(suitor, started.reason);
  ++attempts_;
  suitor.has_offered = true;
  suitor.attempt = std::move(started.attempt);
  suitor.watch.emplace(reactor_, suitor.attempt->fd(),
                       [this, &suitor] { StepAttempt(suitor); });
  suitor.deadline =
      Now() + (suitor.is_local ? local::kOfferTime : remote::kAttemptTime);
  suitors_changed_ = true;
  Explain(suitor.candidate.socket, Reason::kNoAnswer);
}

void Switchboard::DropAttempt(Suitor& suitor) {
  if (suitor.attempt == nullptr) return;
  suitor.watch.reset();
  suitor.attempt.reset();
  --attempts_;
}

void Switchboard::StepAttempt(Suitor& suitor) {
  std::optional<Meeting> meeting = suitor.attempt->Step();
  if (!meeting) {
    Explain(suitor.candidate.socket, suitor.attempt->reason());
    if (suitor.attempt->over()) Dismiss(suitor, suitor.attempt->reason());
    return;
  }
  DropAttempt(suitor);
  const Session& session = AddSession(suitor.candidate, std::move(*meeting));
  if (!suitor.candidate.end.is_opener)
    return Dismiss(suitor, Reason::kNegotiating);
  suitor.awaited = session.id();
  suitor.deadline = Now() + Session::kLinger;
}

// With the eager policy an acceptor keeps probing, though there is no traffic.
void Switchboard::ProbeAgain(Suitor& suitor) {
  const SocketRef& socket = suitor.candidate.socket;
  if (!socket.valid() || socket.socket->leased() || socket.socket->pinned()) {
    return Dismiss(suitor, Reason::kNegotiating);
  }
  local::Probed probed = local::Probe(suitor.candidate.end);
  if (probed.meeting) {
    const Reason obstacle = SessionObstacle(suitor.candidate);
    if (obstacle != Reason::kNone) return Dismiss(suitor, obstacle);
    AddSession(suitor.candidate, std::move(*probed.meeting));
    return Dismiss(suitor, Reason::kNegotiating);
  }
  suitor.probe_delay *= 2;
  suitor.deadline = Now() + suitor.probe_delay;
  if (suitor.probe_delay > kLastProbeDelay) Dismiss(suitor, probed.reason);
}

void Switchboard::OnHello(Session& session) {
  const auto waiting =
      std::ranges::find(suitors_, session.id(),
                        [](const auto& entry) { return entry.second.awaited; });
  if (waiting == suitors_.end()) return;
  Suitor& suitor = waiting->second;
  suitor.awaited = 0;
  const Nanos now = Now();
  if (!session.Usable(now)) return Dismiss(suitor, Reason::kPeerVersion);
  // The first is the oldest, and at the latest it is this one. The peer has
  // just shown that it runs, so only a long silence condemns an older channel.
  Session& first = *std::ranges::find_if(sessions_, [&](const Session& other) {
    return other.Usable(now, kProposalTime) && other.IsSamePeer(session);
  });
  if (&first != &session) session.Close(Reason::kIdle);
  Propose(suitor, first);
}

void Switchboard::Dismiss(Suitor& suitor, Reason reason) {
  const SocketRef socket = suitor.candidate.socket;
  DropAttempt(suitor);
  suitors_.erase(socket.socket);
  if (reason == Reason::kNone) return;
  const Socket::Locked locked(*socket.socket);
  if (socket.valid()) socket.socket->AttemptFailed(reason);
}

Nanos Switchboard::ExpireSuitors(Nanos now) {
  Nanos next = kNever;
  for (auto it = suitors_.begin(); it != suitors_.end();) {
    Suitor& suitor = (it++)->second;
    if (now < suitor.deadline) {
      next = std::min(next, suitor.deadline);
    } else if (suitor.probe_delay != 0) {
      suitors_changed_ = true;
      ProbeAgain(suitor);
    } else {
      Dismiss(suitor, suitor.attempt != nullptr ? suitor.attempt->reason()
                                                : Reason::kNoAnswer);
    }
  }
  return next;
}

}  // namespace smcsock
