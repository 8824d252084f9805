// smcctl stats

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tools/cli/commands.h"
#include "tools/cli/counters.h"
#include "tools/cli/explain.h"
#include "tools/cli/exporter.h"
#include "tools/cli/families.h"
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

std::string ValueText(Counter::Kind kind, uint64_t value) {
  if (kind == Counter::kNanos) {
    return absl::StrFormat("%.3fs", static_cast<double>(value) / kSecond);
  }
  return kind == Counter::kBytesNow ? SizeText(value) : absl::StrCat(value);
}

void PrintCounters(const Stats& stats) {
  Table table({{}, {"", Table::kRight}});
  table.Add({{"Link groups"}, {absl::StrCat(stats.link_groups)}});
  table.Add({{"Link groups that have lost a link"},
             {absl::StrCat(stats.degraded_link_groups)}});
  table.Add({{"Paused processes"}, {absl::StrCat(stats.paused_processes)}});
  for (const Counter& counter : Counters()) {
    table.Add({{counter.help},
               {ValueText(counter.kind, stats.totals.*counter.value)}});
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

void PrintTables(const Snapshot& snapshot, const Stats& stats,
                 const Filter& filter) {
  const size_t processes = snapshot.processes.size();
  if (processes == 0 && stats.totals.connections_opened == 0) {
    std::fputs(
        NothingToList("processes with smcsock connections", snapshot, filter)
            .c_str(),
        stdout);
    return;
  }
  std::printf("Totals of %zu running process%s\n\n", processes,
              processes == 1 ? "" : "es");
  PrintPaths(stats);
  PrintCounters(stats);
  PrintReasons("Open on TCP", stats.on_tcp);
  PrintReasons("Hand-backs to TCP", stats.hand_backs);
  PrintReasons("Fallbacks (closed without an upgrade)", stats.fallbacks);
}

int Serve(const ListenAddress& address, const Filter& filter) {
  const int status = ReportOmissions(TakeSnapshot(filter));
  if (status != 0) return status;
  FamilyHistory history;
  return ServeMetrics(address, [&] {
    const Snapshot snapshot = TakeExplainedSnapshot(filter);
    return PrometheusText(
        snapshot, history.Update(ReadFamilies(snapshot, filter), Now()));
  });
}

}  // namespace

int ShowStats(const Options& options) {
  const Filter& filter = options.filter;
  if (options.listen) return Serve(*options.listen, filter);
  const Snapshot snapshot = TakeExplainedSnapshot(filter);
  const state::Header families = Sum(ReadFamilies(snapshot, filter));
  Stats stats(snapshot.processes);
  // With a filter, that would add relatives which were not asked for.
  if (filter.empty()) Raise(stats.totals, families);
  if (options.prometheus) {
    std::fputs(PrometheusText(snapshot, families).c_str(), stdout);
  } else if (options.json) {
    PrintStatsJson(snapshot, stats);
  } else {
    PrintTables(snapshot, stats, filter);
  }
  return ReportOmissions(snapshot);
}

}  // namespace smcsock::cli
