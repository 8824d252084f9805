#include "tools/bench/probe.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "base/timing.h"
#include "tools/bench/os.h"
#include "tools/cli/snapshot.h"

namespace smcsock::bench {
namespace {

namespace fs = std::filesystem;

fs::path Directory(pid_t pid) { return "/proc/" + std::to_string(pid); }

// The sum of the numbers that follow words ending in `label`.
double SumOf(const fs::path& path, const char* label) {
  std::ifstream file(path);
  double sum = 0;
  double value = 0;
  for (std::string word; file >> word;) {
    if (word.ends_with(label) && file >> value) sum += value;
  }
  return sum;
}

void AddActivity(const std::vector<pid_t>& pids, int sign, Metrics& metrics) {
  for (const pid_t pid : pids) {
    clockid_t clock = 0;
    clock_getcpuclockid(pid, &clock);
    metrics["idle_cpu_ns"] += sign * ReadClock(clock);
    for (const auto& thread : fs::directory_iterator(Directory(pid) / "task")) {
      metrics["idle_wakeups"] +=
          sign * SumOf(thread.path() / "status", "ctxt_switches:");
    }
  }
}

}  // namespace

Metrics Probe(const Job& job, const std::vector<pid_t>& pids) {
  Metrics metrics;
  if (job.watch_idle) {
    // The rings go first, and the link groups within a few seconds more.
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(2 * timing::kIdleLease));
    for (const int sign : {-1, 1}) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      AddActivity(pids, sign, metrics);
    }
  }
  const auto keep_larger = [&metrics](const char* name, double value) {
    metrics[name] = std::max(metrics[name], value);
  };
  for (const cli::Process& process :
       cli::TakeSnapshot({.pids = pids}).processes) {
    const fs::path directory = Directory(process.pid);
    keep_larger("resident_bytes",
                1024 * SumOf(directory / "smaps_rollup", "Rss:"));
    keep_larger("other_fds",
                std::distance(fs::directory_iterator(directory / "fd"), {}) -
                    job.connections - job.quiet_connections);
    const state::Header& totals = process.totals;
    if (totals.ring_budget > 0) {
      keep_larger("ring_budget_used",
                  static_cast<double>(totals.ring_bytes) / totals.ring_budget);
    }
    // The client is last. A stream's server sends next to nothing.
    if (process.pid == pids.back() && totals.sent.rdma_bytes > 0) {
      const double sent =
          static_cast<double>(totals.sent.rdma_bytes) / job.size;
      metrics["rdma_posts_per_message"] = totals.posts / sent;
      metrics["rdma_completions_per_message"] = totals.send_completions / sent;
    }
  }
  return metrics;
}

}  // namespace smcsock::bench
