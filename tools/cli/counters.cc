#include "tools/cli/counters.h"

#include "base/reason.h"
#include "smc/state/pause.h"

namespace smcsock::cli {
namespace {

using state::Header;

constexpr auto kCounters = std::to_array<Counter>({
    {"connections_opened", "Connections opened", Counter::kEvents,
     &Header::connections_opened},
    {"connections_accelerated", "Connections upgraded at least once",
     Counter::kEvents, &Header::connections_accelerated},
    {"upgrades", "Upgrades", Counter::kEvents, &Header::upgrades},
    {"upgrades_paid", "Upgrades that paid for themselves", Counter::kEvents,
     &Header::upgrades_paid, /*has_process_metric=*/false},
    {"spin_nanos", "Time spent spinning", Counter::kNanos, &Header::spin_nanos,
     /*has_process_metric=*/false},
    {"own_resets", "Resets that smcsock caused", Counter::kEvents,
     &Header::own_resets, /*has_process_metric=*/false},
    {"peer_death_resets", "Resets after a peer's death", Counter::kEvents,
     &Header::peer_death_resets, /*has_process_metric=*/false},
    {"resets", "Resets for undeliverable bytes", Counter::kEvents,
     &Header::resets},
    {"ring_full_stalls", "Stalls on a full ring", Counter::kEvents,
     &Header::ring_full_stalls},
    {"wakeups", "Wake-ups", Counter::kEvents, &Header::wakeups},
    {"posts", "Posts to a send queue", Counter::kEvents, &Header::posts},
    {"work_requests", "Work requests", Counter::kEvents,
     &Header::work_requests},
    {"send_completions", "Send completions", Counter::kEvents,
     &Header::send_completions},
    {"receive_completions", "Receive completions", Counter::kEvents,
     &Header::receive_completions},
    {"ring_bytes", "Ring memory allocated", Counter::kBytesNow,
     &Header::ring_bytes},
    {"ring_budget_bytes", "Ring memory allowed", Counter::kBytesNow,
     &Header::ring_budget},
});

void Count(ReasonCounts& counts, size_t number, uint64_t amount) {
  if (amount == 0) return;
  const auto reason = static_cast<Reason>(number);
  ByReason& entry = counts[ReasonName(reason)];
  entry = {entry.count + amount, ReasonText(reason)};
}

}  // namespace

std::span<const Counter> Counters() { return kCounters; }

uint64_t BytesBy(const state::Traffic& traffic, state::Mode mode) {
  if (mode == state::Mode::kTcp) return traffic.tcp_bytes;
  return mode == state::Mode::kShm ? traffic.shm_bytes : traffic.rdma_bytes;
}

uint64_t AllBytes(const state::Traffic& traffic) {
  return traffic.tcp_bytes + traffic.shm_bytes + traffic.rdma_bytes;
}

Stats::Stats(std::span<const Process> processes) {
  for (const state::Mode mode : kModes) open[mode] = 0;
  for (const Process& process : processes) {
    for (const Counter& counter : kCounters) {
      totals.*counter.value += process.totals.*counter.value;
    }
    Add(totals.sent, process.totals.sent);
    Add(totals.received, process.totals.received);
    for (size_t reason = 0; reason < state::kMaxReasons; ++reason) {
      Count(hand_backs, reason, process.totals.hand_backs[reason]);
      Count(fallbacks, reason, process.totals.fallbacks[reason]);
    }
    link_groups += process.groups.size();
    for (const LinkGroup& group : process.groups) {
      degraded_link_groups += group.LostLinks() != 0;
    }
    const state::Pause& pause = process.totals.pause;
    paused_processes += pause.all != 0 || state::HasPorts(pause);
    for (const Connection& connection : process.connections) {
      ++open[connection.state.mode];
      if (connection.state.mode == state::Mode::kTcp) {
        Count(on_tcp, connection.state.reason, 1);
      }
    }
  }
}

}  // namespace smcsock::cli
