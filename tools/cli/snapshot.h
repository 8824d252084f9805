// Finds the processes that run smcsock. It only reads /proc, so it needs
// nothing from them and works on stopped ones.

#ifndef SMCSOCK_TOOLS_CLI_SNAPSHOT_H_
#define SMCSOCK_TOOLS_CLI_SNAPSHOT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/reason.h"
#include "smc/state/layout.h"
#include "tools/cli/state_file.h"
#include "tools/cli/tcp_table.h"

namespace smcsock::cli {

// An empty list admits everything.
struct Filter {
  bool empty() const { return pids.empty() && ports.empty(); }

  std::vector<int> pids;
  std::vector<int> ports;  // At either end.
};

struct Connection {
  Reason reason() const { return static_cast<Reason>(state.reason); }

  state::Connection state;
  TcpSocket socket;
  Reason peer_reason = Reason::kNone;  // See explain.h.
};

struct Process {
  int pid = 0;
  std::string command;  // Any bytes that the process chose.
  state::Header totals{};
  std::vector<Connection> connections;  // By descriptor.
  std::vector<LinkGroup> groups;
  std::string network;  // Names its network namespace.
};

struct Snapshot {
  std::vector<Process> processes;  // By pid.
  // Processes that we may not look into. They may or may not run smcsock.
  int denied = 0;
  // Pids whose state is damaged, or from an incompatible release.
  std::vector<int> incompatible;
  // Pids that the filter names but that do not exist.
  std::vector<int> missing;
};

Snapshot TakeSnapshot(const Filter& filter);

// A sentence for each kind of thing that the snapshot lacks.
std::vector<std::string> Omissions(const Snapshot& snapshot);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_SNAPSHOT_H_
