// The figures of `smcctl stats`: one table names them for all its formats.

#ifndef SMCSOCK_TOOLS_CLI_COUNTERS_H_
#define SMCSOCK_TOOLS_CLI_COUNTERS_H_

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "smc/state/layout.h"
#include "tools/cli/snapshot.h"

namespace smcsock::cli {

struct ByReason {
  uint64_t count = 0;
  const char* text = "";
};
// By the reason's identifier; only those that occurred.
using ReasonCounts = std::map<std::string, ByReason>;

struct Counter {
  enum Kind : uint8_t { kEvents, kBytesNow, kNanos };

  const char* name;  // In JSON, and the stem of the metric.
  const char* help;
  Kind kind;
  uint64_t state::Header::* value;
  bool has_process_metric = true;
};
std::span<const Counter> Counters();

inline constexpr std::array kModes = {state::Mode::kTcp, state::Mode::kShm,
                                      state::Mode::kRdma};
uint64_t BytesBy(const state::Traffic& traffic, state::Mode mode);
uint64_t AllBytes(const state::Traffic& traffic);

// The sum over some processes.
struct Stats {
  explicit Stats(std::span<const Process> processes);

  state::Header totals{};  // Without its arrays.
  std::map<state::Mode, uint64_t> open;
  uint64_t link_groups = 0;
  uint64_t degraded_link_groups = 0;
  uint64_t paused_processes = 0;  // Wholly or for some ports.
  ReasonCounts on_tcp;            // The open connections.
  ReasonCounts hand_backs;
  ReasonCounts fallbacks;
};

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_COUNTERS_H_
