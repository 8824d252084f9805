// smcctl connections

#include <cstdio>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/reason.h"
#include "tools/cli/cause.h"
#include "tools/cli/commands.h"
#include "tools/cli/explain.h"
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

std::string Detail(const Connection& each) {
  const state::Connection& connection = each.state;
  if (connection.mode == state::Mode::kTcp) {
    const std::string cause = CauseText(connection);
    return absl::StrCat(WhyOnTcp(each), cause.empty() ? "" : ": ", cause);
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
    for (const Connection& each : process.connections) {
      const state::Connection& connection = each.state;
      const TcpSocket& socket = each.socket;
      table.Add({{absl::StrCat(process.pid)},
                 {process.command},
                 {absl::StrCat(connection.fd)},
                 {EndpointText(socket.local)},
                 {EndpointText(socket.peer)},
                 ModeCell(connection.mode),
                 {Detail(each)}});
    }
  }
  const std::string text = table.empty()
                               ? NothingToList("connections", snapshot, filter)
                               : table.Render();
  std::fputs(text.c_str(), stdout);
}

// Each once, however many connections have that reason.
void PrintRemedies(const Snapshot& snapshot) {
  std::set<std::pair<Reason, Reason>> shown;
  Table table({{"CODE"}, {"WHY ON TCP"}, {"WHAT TO DO"}});
  for (const Process& process : snapshot.processes) {
    for (const Connection& each : process.connections) {
      if (each.state.mode == state::Mode::kTcp &&
          shown.emplace(each.reason(), each.peer_reason).second) {
        table.Add(
            {{ReasonName(each.reason())}, {WhyOnTcp(each)}, {Remedy(each)}});
      }
    }
  }
  if (!table.empty()) std::printf("\n%s", table.Render().c_str());
}

}  // namespace

int Connections(const Options& options) {
  const Snapshot snapshot = TakeExplainedSnapshot(options.filter);
  if (options.json) {
    PrintConnectionsJson(snapshot);
  } else {
    PrintTable(snapshot, options.filter);
    if (options.verbose) PrintRemedies(snapshot);
  }
  return ReportOmissions(snapshot);
}

}  // namespace smcsock::cli
