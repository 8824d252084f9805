// The totals of families: a process and its fork children, living or not.

#ifndef SMCSOCK_TOOLS_CLI_FAMILIES_H_
#define SMCSOCK_TOOLS_CLI_FAMILIES_H_

#include <cstdint>
#include <map>

#include "base/clock.h"
#include "smc/state/layout.h"
#include "tools/cli/snapshot.h"

namespace smcsock::cli {

// By id. Each Header has only the counters that a family adds up.
using Families = std::map<uint64_t, state::Header>;

// Those of the processes that the filter admits. Take the snapshot first.
Families ReadFamilies(const Snapshot& snapshot, const Filter& filter);

state::Header Sum(const Families& families);
// Raises each of those counters to the value in `least`.
void Raise(state::Header& totals, const state::Header& least);

// Remembers families that have ended, so that its sum never falls.
class FamilyHistory {
 public:
  state::Header Update(const Families& families, Nanos now);

 private:
  Families recent_;
  std::map<uint64_t, Nanos> last_seen_;
  state::Header ended_{};
};

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_FAMILIES_H_
