#include "smc/progress/peer_search.h"

#include <utility>

#include "base/check.h"

namespace smcsock {
namespace {

constexpr Nanos kProposalTime = 5 * kSecond;
constexpr Nanos kCrowdedPause = 200 * kMillisecond;
// Only a new program at the other end could change the answer.
constexpr Nanos kOtherVersionPause = 60 * kSecond;
constexpr Nanos kFirstProbeDelay = 100 * kMicrosecond;
constexpr Nanos kLastProbeDelay = 500 * kMillisecond;
constexpr size_t kMostGuesses = 4;

// Whether some other process may be the one that has the connection.
bool SuggestsWrongPeer(Reason reason) {
  return reason == Reason::kNoAnswer || reason == Reason::kPeerUid ||
         reason == Reason::kPeerGone || reason == Reason::kLinkFailed;
}

}  // namespace

PeerSearch::PeerSearch(PeerTable& peers, Reactor& reactor,
                       const Candidate& candidate, StrategyCursor strategy,
                       Nanos now)
    : peers_(peers),
      reactor_(reactor),
      candidate_(candidate),
      strategy_(strategy) {
  SMCSOCK_DCHECK(strategy_);
  // The peers that we know have had an early candidate's offer already.
  candidate.end.is_opener && !candidate.is_early ? ProposeOrOffer(now)
                                                 : UseStrategy(now);
}

void PeerSearch::Enter(State state, Nanos deadline) {
  state_ = state;
  deadline_ = deadline;
  if (state == State::kAttempting) return;
  watch_.reset();
  attempt_.reset();
  attempt_is_ready_ = false;
}

void PeerSearch::ProposeOrOffer(Nanos now) {
  while (guesses_.size() < kMostGuesses) {
    Peer* peer = peers_.Guess(candidate_.end.there(), guesses_, now);
    if (peer == nullptr) break;
    guesses_.push_back(peer->id());
    const Reason refusal = Propose(*peer, now);
    if (refusal == Reason::kNone) return;
    if (!SuggestsWrongPeer(refusal)) return Fail(refusal);
  }
  UseStrategy(now);
}

Reason PeerSearch::Propose(Peer& peer, Nanos now) {
  if (peer.exchanges().Crowded()) {
    // That is no failure, so it earns no longer back-off.
    Postpone(now, kCrowdedPause);
    return Reason::kNone;
  }
  Enter(State::kProposing, now + kProposalTime);
  return peer.Propose(candidate_, now);
}

void PeerSearch::OnOutcome(Reason reason, Nanos now) {
  if (reason == Reason::kNone) return Enter(State::kOver, kNever);
  if (candidate_.end.is_opener && !found_ && SuggestsWrongPeer(reason)) {
    // An earlier search's proposal may fail late. It says nothing of our offer.
    if (state_ == State::kProposing) ProposeOrOffer(now);
    return;
  }
  Fail(reason);
  // The acceptor keeps probing, so that it finds the opener's next offer.
  if (reason == Reason::kPeerVersion && candidate_.end.is_opener) {
    Postpone(now, kOtherVersionPause);
  }
}

void PeerSearch::UseStrategy(Nanos now) {
  if (candidate_.end.is_opener || !strategy_->probe_is_immediate) {
    return Enter(State::kWantsAttempt, kNever);
  }
  probe_delay_ = kFirstProbeDelay;
  Enter(State::kProbingAgain, now + probe_delay_);
}

void PeerSearch::OnStrategyFailed(Reason reason, Nanos now) {
  do {
    strategy_.Advance(candidate_.end);
  } while (strategy_ && strategy_->obstacle(candidate_.end) != Reason::kNone);
  strategy_ ? UseStrategy(now) : Fail(reason);
}

void PeerSearch::StartAttempt(Nanos now) {
  SMCSOCK_DCHECK(state_ == State::kWantsAttempt);
  Reason obstacle = peers_.Obstacle(candidate_);
  // Each proposal is checked anyway. This spares a search that cannot succeed.
  if (obstacle == Reason::kNone && !strategy_->same_namespace) {
    obstacle = candidate_.CheckPath(/*same_namespace=*/false);
  }
  if (obstacle != Reason::kNone) return Fail(obstacle);
  const ConnectionEnd& end = candidate_.end;
  Started started =
      end.is_opener ? strategy_->offer(end) : strategy_->probe(end);
  if (started.found) return OnFound(std::move(*started.found), now);
  if (started.attempt == nullptr) return OnStrategyFailed(started.reason, now);
  attempt_ = std::move(started.attempt);
  watch_.emplace(reactor_, attempt_->fd(),
                 [this] { attempt_is_ready_ = true; });
  Enter(State::kAttempting, now + strategy_->attempt_time);
  ShowReason(Reason::kNoAnswer);
}

void PeerSearch::Maintain(Nanos now) {
  if (std::exchange(attempt_is_ready_, false)) StepAttempt(now);
  if (state_ == State::kAwaitingHello) CheckForHello(now);
  if (now < deadline_) return;
  if (state_ == State::kProbingAgain) {
    ProbeAgain(now);
  } else if (state_ == State::kAttempting) {
    OnStrategyFailed(attempt_->reason(), now);
  } else {
    Fail(Reason::kNoAnswer);
  }
}

void PeerSearch::StepAttempt(Nanos now) {
  if (!candidate_.socket.valid()) return Fail(Reason::kShutdown);
  if (std::optional<FoundPeer> found = attempt_->Step()) {
    return OnFound(std::move(*found), now);
  }
  ShowReason(attempt_->reason());
  if (attempt_->over()) OnStrategyFailed(attempt_->reason(), now);
}

// With the eager policy an acceptor keeps probing, though there is no traffic.
void PeerSearch::ProbeAgain(Nanos now) {
  const SocketRef& socket = candidate_.socket;
  if (!socket.valid() || socket.socket->leased() || socket.socket->pinned()) {
    return Fail(Reason::kNegotiating);
  }
  Started probed = strategy_->probe(candidate_.end);
  if (probed.found) {
    const Reason obstacle = peers_.Obstacle(candidate_);
    if (obstacle != Reason::kNone) return Fail(obstacle);
    return OnFound(std::move(*probed.found), now);
  }
  probe_delay_ *= 2;
  deadline_ = now + probe_delay_;
  if (probe_delay_ > kLastProbeDelay) OnStrategyFailed(probed.reason, now);
}

void PeerSearch::OnFound(FoundPeer found, Nanos now) {
  Enter(State::kAwaitingHello, now + Peer::kLinger);
  found_ = peers_.Add(std::move(found), candidate_, now).id();
  // The rest is up to the opener. If it proposes nothing, we probe again later.
  if (!candidate_.end.is_opener) Fail(Reason::kNegotiating);
}

void PeerSearch::CheckForHello(Nanos now) {
  Peer* peer = found_ ? peers_.Find(*found_) : nullptr;
  if (peer != nullptr && peer->state() == Peer::State::kAwaitingHello) return;
  // The acceptor has dropped the channel, and will probe again.
  if (peer == nullptr || peer->state() != Peer::State::kOpen)
    return Fail(Reason::kNoAnswer);
  Peer& known = peers_.Merge(*peer, now);
  if (candidate_.is_early) {
    // It has probably closed by now, but the next one will find spares.
    if (peers_.Offer(candidate_, &known, now)) NoteOffered();
    return Fail(Reason::kNegotiating);
  }
  const Reason refusal = Propose(known, now);
  if (refusal != Reason::kNone) Fail(refusal);
}

void PeerSearch::NoteOffered() const {
  const SocketRef& ref = candidate_.socket;
  const Socket::Locked locked(*ref.socket);
  if (ref.valid() && !ref.socket->leased())
    ref.socket->trigger().spare().OnOffered();
}

void PeerSearch::ShowReason(Reason reason) const {
  if (candidate_.is_early) return;
  const SocketRef& ref = candidate_.socket;
  const Socket::Locked locked(*ref.socket);
  // An earlier attempt's reason tells more than that this one has no answer
  // yet.
  if (ref.valid() && (reason != Reason::kNoAnswer ||
                      ref.socket->reason() == Reason::kLittleTraffic ||
                      ref.socket->reason() == Reason::kShortLived)) {
    ref.socket->SetReasonUnlessLeased(reason);
  }
}

void PeerSearch::Fail(Reason reason) {
  Enter(State::kOver, kNever);
  candidate_.ReportFailure(reason);
}

void PeerSearch::Postpone(Nanos now, Nanos delay) {
  Enter(State::kOver, kNever);
  const SocketRef& ref = candidate_.socket;
  const Socket::Locked locked(*ref.socket);
  if (ref.valid() && !ref.socket->leased()) {
    ref.socket->trigger().Postpone(now, delay);
  }
}

}  // namespace smcsock
