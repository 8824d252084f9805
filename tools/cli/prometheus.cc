#include "tools/cli/prometheus.h"

#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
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

}  // namespace

std::string PrometheusText(const Snapshot& snapshot) {
  Metrics metrics;
  metrics.Add("processes", "Processes that have had a connection", "",
              snapshot.processes.size());
  metrics.Add("unreadable_processes", "Processes that could not be inspected",
              "", snapshot.denied + snapshot.incompatible.size());
  for (const Process& process : snapshot.processes) {
    AddProcess(process, metrics);
  }
  return metrics.Text();
}

}  // namespace smcsock::cli
