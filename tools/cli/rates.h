// Throughput between two snapshots.

#ifndef SMCSOCK_TOOLS_CLI_RATES_H_
#define SMCSOCK_TOOLS_CLI_RATES_H_

#include <cstdint>
#include <vector>

#include "tools/cli/snapshot.h"

namespace smcsock::cli {

// Points into the later snapshot.
struct Rate {
  const Process* process;
  const Connection* connection;
  uint64_t sent;  // Bytes a second.
  uint64_t received;
};

// One for each connection of `after`, the busiest first.
std::vector<Rate> Rates(const Snapshot& before, const Snapshot& after,
                        double seconds);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_RATES_H_
