#include "tools/cli/prometheus.h"

#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/clock.h"
#include "tools/cli/counters.h"
#include "tools/cli/names.h"

namespace smcsock::cli {
namespace {

// A value must be UTF-8, which a process's name need not be. So it becomes
// ASCII first.
std::string Label(const char* name, const std::string& value) {
  return absl::StrCat(name, "=\"",
                      absl::StrReplaceAll(absl::CHexEscape(value),
                                          {{"\\", "\\\\"}, {"\"", "\\\""}}),
                      "\"");
}

// The format wants all samples of a metric together.
class Metrics {
 public:
  void Add(const std::string& stem, const char* help, const std::string& labels,
           uint64_t value) {
    AddText(stem, help, labels, absl::StrCat(value));
  }

  void AddText(const std::string& stem, const char* help,
               const std::string& labels, const std::string& value) {
    const std::string name = "smcsock_" + stem;
    std::string& family = families_[name];
    if (family.empty()) {
      family = absl::StrCat(
          "# HELP ", name, " ", help, ".\n# TYPE ", name,
          absl::EndsWith(name, "_total") ? " counter\n" : " gauge\n");
    }
    absl::StrAppend(&family, name, labels.empty() ? "" : "{" + labels + "}",
                    " ", value, "\n");
  }

  void Add(const char* stem, const char* help, const std::string& labels,
           const ReasonCounts& counts) {
    for (const auto& [reason, entry] : counts) {
      Add(stem, help, labels + "," + Label("reason", reason), entry.count);
    }
  }

  std::string Text() const {
    std::string text;
    for (const auto& [name, family] : families_) text += family;
    return text;
  }

 private:
  std::map<std::string, std::string> families_;
};

void AddProcess(const Process& process, Metrics& metrics) {
  const Stats stats({&process, 1});
  const std::string labels = Label("pid", absl::StrCat(process.pid)) + "," +
                             Label("command", process.command);
  for (const auto& [mode, open] : stats.open) {
    const std::string path = labels + "," + Label("path", ModeName(mode));
    metrics.Add("connections", "Open connections", path, open);
    metrics.Add("sent_bytes_total", "Payload sent", path,
                BytesBy(stats.totals.sent, mode));
    metrics.Add("received_bytes_total", "Payload received", path,
                BytesBy(stats.totals.received, mode));
  }
  for (const Counter& counter : Counters()) {
    if (!counter.has_process_metric) continue;
    metrics.Add(absl::StrCat(counter.name,
                             counter.kind == Counter::kEvents ? "_total" : ""),
                counter.help, labels, stats.totals.*counter.value);
  }
  metrics.Add("link_groups", "Link groups", labels, stats.link_groups);
  metrics.Add("connections_on_tcp", "Open connections that are on TCP", labels,
              stats.on_tcp);
  metrics.Add("hand_backs_total", "Hand-backs to TCP", labels,
              stats.hand_backs);
  metrics.Add("fallbacks_total", "Connections closed without an upgrade",
              labels, stats.fallbacks);
}

// These are for alerts, so each is always there, and has no label that comes
// and goes.
void AddAll(const Stats& now, const state::Header& totals, Metrics& metrics) {
  for (const auto& [mode, open] : now.open) {
    const std::string path = Label("path", ModeName(mode));
    metrics.Add("all_connections", "Open connections", path, open);
    metrics.Add("all_sent_bytes_total", "Payload sent", path,
                BytesBy(totals.sent, mode));
    metrics.Add("all_received_bytes_total", "Payload received", path,
                BytesBy(totals.received, mode));
  }
  metrics.Add("all_connections_opened_total", "Connections opened", "",
              totals.connections_opened);
  metrics.Add("all_upgrades_total", "Upgrades", "", totals.upgrades);
  metrics.Add("all_upgrades_paid_total", "Upgrades that paid for themselves",
              "", totals.upgrades_paid);
  metrics.AddText("all_spin_seconds_total", "Time spent spinning", "",
                  absl::StrFormat("%d.%09d", totals.spin_nanos / kSecond,
                                  totals.spin_nanos % kSecond));
  const char* resets = "Resets that TCP alone would not have caused";
  metrics.Add("all_resets_total", resets, Label("cause", "smcsock"),
              totals.own_resets);
  metrics.Add("all_resets_total", resets, Label("cause", "peer_death"),
              totals.peer_death_resets);
  metrics.Add("all_degraded_link_groups", "Link groups that have lost a link",
              "", now.degraded_link_groups);
  metrics.Add("all_paused_processes", "Processes that are paused", "",
              now.paused_processes);
}

}  // namespace

std::string PrometheusText(const Snapshot& snapshot,
                           const state::Header& families) {
  Metrics metrics;
  AddAll(Stats(snapshot.processes), families, metrics);
  metrics.Add("processes", "Processes that run smcsock and have a socket", "",
              snapshot.processes.size());
  metrics.Add("unreadable_processes", "Processes that could not be inspected",
              "", snapshot.denied + snapshot.incompatible.size());
  for (const Process& process : snapshot.processes) {
    AddProcess(process, metrics);
  }
  return metrics.Text();
}

}  // namespace smcsock::cli
