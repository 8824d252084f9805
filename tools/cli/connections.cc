// smcctl connections

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "base/reason.h"
#include "tools/cli/cause.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/listing.h"
#include "tools/cli/names.h"

namespace smcsock::cli {
namespace {

std::string RingUse(const state::Direction& way) {
  if (way.ring_size == 0) return "on TCP";
  return absl::StrCat(uint64_t{100} * way.ring_used / way.ring_size, "% of ",
                      SizeText(way.ring_size));
}

std::string Detail(const state::Connection& connection) {
  if (connection.mode == state::Mode::kTcp) {
    const std::string cause = CauseText(connection);
    return absl::StrCat(ReasonText(static_cast<Reason>(connection.reason)),
                        cause.empty() ? "" : ": ", cause);
  }
  return absl::StrCat("tx ", RingUse(connection.sent), ", rx ",
                      RingUse(connection.received));
}

void PrintTable(const Snapshot& snapshot, const Filter& filter) {
  Table table({{"PID", Table::kRight},
               {"COMMAND"},
               {"FD", Table::kRight},
               {"LOCAL"},
               {"PEER"},
               {"MODE"},
               {"RING USE, OR WHY ON TCP"}});
  for (const Process& process : snapshot.processes) {
    for (const auto& [connection, socket] : process.connections) {
      table.Add({{absl::StrCat(process.pid)},
                 {process.command},
                 {absl::StrCat(connection.fd)},
                 {EndpointText(socket.local)},
                 {EndpointText(socket.peer)},
                 ModeCell(connection.mode),
                 {Detail(connection)}});
    }
  }
  const std::string text = table.empty()
                               ? NothingToList("connections", snapshot, filter)
                               : table.Render();
  std::fputs(text.c_str(), stdout);
}

}  // namespace

int Connections(const Options& options) {
  const Snapshot snapshot = TakeSnapshot(options.filter);
  if (options.json) {
    PrintConnectionsJson(snapshot);
  } else {
    PrintTable(snapshot, options.filter);
  }
  return ReportOmissions(snapshot);
}

}  // namespace smcsock::cli
