// The connections that this process has offered to its peers' spare leases. An
// offer goes to every process that may accept it, so no one peer can keep it.

#ifndef SMCSOCK_SMC_PROGRESS_OFFERED_CONNECTIONS_H_
#define SMCSOCK_SMC_PROGRESS_OFFERED_CONNECTIONS_H_

#include <map>

#include "absl/functional/function_ref.h"
#include "smc/progress/candidate.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock {

class OfferedConnections {
 public:
  void Add(const Candidate& candidate) {
    candidates_.insert_or_assign(candidate.end.tuple, candidate);
  }
  const Candidate* Find(const FourTuple& tuple) const {
    const auto found = candidates_.find(tuple);
    return found != candidates_.end() ? &found->second : nullptr;
  }

  // Nothing tells when a socket closes. So this looks at a few, in turn, and
  // drops those that are over. Call it once for each Add.
  void Sweep(absl::FunctionRef<void(const FourTuple&)> on_dropped) {
    for (int i = 0; i < 2 && !candidates_.empty(); ++i) {
      auto next = candidates_.upper_bound(last_swept_);
      if (next == candidates_.end()) next = candidates_.begin();
      last_swept_ = next->first;
      const SocketRef& ref = next->second.socket;
      if (ref.valid() && !ref.socket->leased()) continue;
      on_dropped(last_swept_);
      candidates_.erase(next);
    }
  }

 private:
  std::map<FourTuple, Candidate> candidates_;
  FourTuple last_swept_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_OFFERED_CONNECTIONS_H_
