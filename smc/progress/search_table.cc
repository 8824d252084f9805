#include "smc/progress/search_table.h"

#include <algorithm>
#include <utility>

namespace smcsock {
namespace {

using State = PeerSearch::State;

// Each attempt keeps descriptors for seconds.
constexpr size_t kMostAttempts = 16;

}  // namespace

void SearchTable::Add(UpgradeRequest request, Nanos now) {
  const Candidate& candidate = request.candidate;
  if (request.found) {
    const Reason obstacle = peers_.Obstacle(candidate);
    if (obstacle == Reason::kNone) {
      peers_.Add(std::move(*request.found), candidate, now);
    } else {
      OnOutcome({candidate.socket, obstacle}, now);
    }
    return;
  }
  // The Socket may have been reused since an earlier search began.
  const Socket* key = candidate.socket.socket;
  if (const auto stale = searches_.find(key); stale != searches_.end()) {
    attempting_.erase(&stale->second);
    searches_.erase(stale);
  }
  const auto added = searches_.try_emplace(key, peers_, reactor_, candidate,
                                           request.strategy, now);
  Settle(added.first->second, now);
}

bool SearchTable::OnOutcome(const UpgradeOutcome& outcome, Nanos now) {
  const SocketRef& ref = outcome.socket;
  const auto found = searches_.find(ref.socket);
  if (found != searches_.end() &&
      found->second.candidate().socket.generation == ref.generation) {
    found->second.OnOutcome(outcome.reason, now);
    return Settle(found->second, now);
  }
  // An acceptor usually has no search when it is proposed to.
  const Socket::Locked locked(*ref.socket);
  if (ref.valid()) ref.socket->SetReasonUnlessLeased(outcome.reason);
  return false;
}

void SearchTable::Clear() {
  for (auto& [socket, search] : searches_) {
    if (search.state() != State::kOver) search.Fail(Reason::kSandbox);
  }
  attempting_.clear();
  searches_.clear();
}

Nanos SearchTable::Maintain(Nanos now) {
  Nanos next = kNever;
  for (auto it = searches_.begin(); it != searches_.end();) {
    PeerSearch& search = (it++)->second;
    const State before = search.state();
    search.Maintain(now);
    const bool unchanged = search.state() == before && before != State::kOver;
    if (unchanged || Settle(search, now)) {
      next = std::min(next, search.deadline());
    }
  }
  // MakeRoomForAttempt may have ended a search that the loop had passed.
  std::erase_if(searches_, [](const auto& entry) {
    return entry.second.state() == State::kOver;
  });
  return next;
}

bool SearchTable::Settle(PeerSearch& search, Nanos now) {
  attempting_.erase(&search);
  while (search.state() == State::kWantsAttempt) {
    MakeRoomForAttempt() ? search.StartAttempt(now)
                         : search.Fail(Reason::kNegotiating);
  }
  if (search.state() == State::kAttempting) attempting_.insert(&search);
  if (search.state() != State::kOver) return true;
  const Socket* key = search.candidate().socket.socket;
  searches_.erase(key);
  return false;
}

// Nothing tells a search that its socket has closed, so that is found out here.
bool SearchTable::MakeRoomForAttempt() {
  if (attempting_.size() < kMostAttempts) return true;
  const auto closed = std::ranges::find_if(attempting_, [](PeerSearch* search) {
    return !search->candidate().socket.valid();
  });
  if (closed == attempting_.end()) return false;
  (*closed)->Fail(Reason::kShutdown);
  attempting_.erase(closed);
  return true;
}

}  // namespace smcsock
