// The searches that are under way, one for each socket at most.

#ifndef SMCSOCK_SMC_PROGRESS_SEARCH_TABLE_H_
#define SMCSOCK_SMC_PROGRESS_SEARCH_TABLE_H_

#include <map>
#include <optional>
#include <set>

#include "base/clock.h"
#include "base/reason.h"
#include "smc/progress/candidate.h"
#include "smc/progress/peer_search.h"
#include "smc/progress/peer_table.h"
#include "smc/progress/reactor.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/rendezvous/strategies.h"

namespace smcsock {

// What an application thread hands to the progress thread.
struct UpgradeRequest {
  Candidate candidate;
  StrategyCursor strategy;
  std::optional<FoundPeer> found;  // By the acceptor's immediate probe.
};

class SearchTable {
 public:
  SearchTable(PeerTable& peers, Reactor& reactor)
      : peers_(peers), reactor_(reactor) {}

  void Add(UpgradeRequest request, Nanos now);
  // Returns whether the socket's search goes on, and so needs maintaining.
  bool OnOutcome(const UpgradeOutcome& outcome, Nanos now);
  // Ends every search.
  void Clear();

  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);
  bool empty() const { return searches_.empty(); }

 private:
  // Follows up a call to a search. Returns whether that goes on.
  bool Settle(PeerSearch& search, Nanos now);
  bool MakeRoomForAttempt();

  PeerTable& peers_;
  Reactor& reactor_;
  std::map<const Socket*, PeerSearch> searches_;
  std::set<PeerSearch*> attempting_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SEARCH_TABLE_H_
