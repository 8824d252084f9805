// The list of rendezvous strategies, and a connection's place in it.

#ifndef SMCSOCK_SMC_RENDEZVOUS_STRATEGIES_H_
#define SMCSOCK_SMC_RENDEZVOUS_STRATEGIES_H_

#include <span>

#include "smc/rendezvous/rendezvous.h"

namespace smcsock {

// In the order in which they are tried.
std::span<const Strategy* const> AllStrategies();
void ResetStrategiesAfterFork();
// Which of two strategies' obstacles to report. `earlier` may be kNone.
Reason MoreTelling(Reason earlier, Reason later);

// Walks the strategies that apply to one connection.
class StrategyCursor {
 public:
  StrategyCursor(std::span<const Strategy* const> list,
                 const ConnectionEnd& end);

  explicit operator bool() const { return !rest_.empty(); }
  const Strategy* operator->() const { return rest_.front(); }
  void Advance(const ConnectionEnd& end);

 private:
  std::span<const Strategy* const> rest_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_STRATEGIES_H_
