// One socket's search for the process at the other end of its connection.
//
// An opener first proposes to the peers that have served the same address, and
// only then makes an offer. An acceptor probes for that offer.

#ifndef SMCSOCK_SMC_PROGRESS_PEER_SEARCH_H_
#define SMCSOCK_SMC_PROGRESS_PEER_SEARCH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/reason.h"
#include "smc/progress/candidate.h"
#include "smc/progress/peer_table.h"
#include "smc/progress/reactor.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/rendezvous/strategies.h"

namespace smcsock {

// When it ends, it tells the socket why there is no lease and when to ask
// again.
class PeerSearch {
 public:
  enum class State : uint8_t {
    kProposing,      // To a peer, whose report will have the outcome.
    kWantsAttempt,   // Call StartAttempt or Fail.
    kAttempting,     // An offer or a probe is under way.
    kProbingAgain,   // An immediate probe has found no offer yet.
    kAwaitingHello,  // From the peer that our offer found.
    kOver,
  };

  PeerSearch(PeerTable& peers, Reactor& reactor, const Candidate& candidate,
             StrategyCursor strategy, Nanos now);
  PeerSearch(const PeerSearch&) = delete;
  PeerSearch& operator=(const PeerSearch&) = delete;

  void StartAttempt(Nanos now);
  void OnOutcome(Reason reason, Nanos now);
  void Fail(Reason reason);
  // Does what is due.
  void Maintain(Nanos now);

  State state() const { return state_; }
  Nanos deadline() const { return deadline_; }
  const Candidate& candidate() const { return candidate_; }

 private:
  void Enter(State state, Nanos deadline);
  void ProposeOrOffer(Nanos now);
  // Returns the reason if the peer is refused at once, and otherwise kNone.
  Reason Propose(Peer& peer, Nanos now);
  void UseStrategy(Nanos now);
  void OnStrategyFailed(Reason reason, Nanos now);
  void StepAttempt(Nanos now);
  void ProbeAgain(Nanos now);
  void OnFound(FoundPeer found, Nanos now);
  void CheckForHello(Nanos now);
  // Lets smcctl show a true reason while an attempt runs, which takes seconds.
  void NoteOffered() const;
  void ShowReason(Reason reason) const;
  void Postpone(Nanos now, Nanos delay);

  PeerTable& peers_;
  Reactor& reactor_;
  const Candidate candidate_;
  StrategyCursor strategy_;
  State state_ = State::kWantsAttempt;
  Nanos deadline_ = kNever;
  std::vector<PeerId> guesses_;
  std::optional<PeerId> found_;  // By our offer.
  Nanos probe_delay_ = 0;
  std::unique_ptr<Attempt> attempt_;
  std::optional<Reactor::Watch> watch_;
  bool attempt_is_ready_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_PEER_SEARCH_H_
