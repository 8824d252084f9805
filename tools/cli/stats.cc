// smcctl stats

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "tools/cli/commands.h"
#include "tools/cli/counters.h"
#include "tools/cli/json.h"
#include "tools/cli/listing.h"
#include "tools/cli/names.h"
#include "tools/cli/prometheus.h"

namespace smcsock::cli {
namespace {

void PrintPaths(const Stats& stats) {
  Table table({{"PATH"},
               {"OPEN", Table::kRight},
               {"SENT", Table::kRight},
               {"RECEIVED", Table::kRight}});
  for (const auto& [mode, open] : stats.open) {
    table.Add({ModeCell(mode),
               {absl::StrCat(open)},
               {SizeText(BytesBy(stats.totals.sent, mode))},
               {SizeText(BytesBy(stats.totals.received, mode))}});
  }
  table.Print();
}

void PrintCounters(const Stats& stats) {
  Table table({{}, {"", Table::kRight}});
  table.Add({{"Link groups"}, {absl::StrCat(stats.link_groups)}});
  for (const Counter& counter : Counters()) {
    const uint64_t value = stats.totals.*counter.value;
    table.Add({{counter.help},
               {counter.kind == Counter::kBytesNow ? SizeText(value)
                                                   : absl::StrCat(value)}});
  }
  std::puts("");
  table.Print();
}

void PrintReasons(const char* title, const ReasonCounts& counts) {
  if (counts.empty()) {
    std::printf("\n%s: none\n", title);
    return;
  }
  Table table({{}, {"", Table::kRight}, {}, {}});
  for (const auto& [name, entry] : counts) {
    table.Add({{}, {absl::StrCat(entry.count)}, {name}, {entry.text}});
  }
  std::printf("\n%s:\n", title);
  table.Print();
}

void PrintTables(const Snapshot& snapshot, const Filter& filter) {
  const size_t processes = snapshot.processes.size();
  if (processes == 0) {
    std::fputs(
        NothingToList("processes with smcsock connections", snapshot, filter)
            .c_str(),
        stdout);
    return;
  }
  const Stats stats(snapshot.processes);
  std::printf("Totals of %zu running process%s\n\n", processes,
              processes == 1 ? "" : "es");
  PrintPaths(stats);
  PrintCounters(stats);
  PrintReasons("Open on TCP", stats.on_tcp);
  PrintReasons("Hand-backs to TCP", stats.hand_backs);
  PrintReasons("Fallbacks (closed without an upgrade)", stats.fallbacks);
}

}  // namespace

int ShowStats(const Options& options) {
  const Snapshot snapshot = TakeSnapshot(options.filter);
  if (options.prometheus) {
    std::fputs(PrometheusText(snapshot).c_str(), stdout);
  } else if (options.json) {
    PrintStatsJson(snapshot);
  } else {
    PrintTables(snapshot, options.filter);
  }
  return ReportOmissions(snapshot);
}

}  // namespace smcsock::cli
