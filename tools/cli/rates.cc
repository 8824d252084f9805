#include "tools/cli/rates.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "tools/cli/counters.h"

namespace smcsock::cli {
namespace {

uint64_t PerSecond(const state::Direction& before,
                   const state::Direction& after, double seconds) {
  constexpr double kMost = 1e18;  // Keeps a false count convertible.
  const uint64_t now = AllBytes(after.traffic);
  const uint64_t moved = now - std::min(now, AllBytes(before.traffic));
  return static_cast<uint64_t>(
      std::min(static_cast<double>(moved) / seconds, kMost));
}

}  // namespace

std::vector<Rate> Rates(const Snapshot& before, const Snapshot& after,
                        double seconds) {
  std::map<std::pair<int, uint64_t>, state::Connection> earlier;
  for (const Process& process : before.processes) {
    for (const Connection& connection : process.connections) {
      earlier[{process.pid, connection.state.serial}] = connection.state;
    }
  }
  std::vector<Rate> rates;
  for (const Process& process : after.processes) {
    for (const Connection& connection : process.connections) {
      // A new connection started from zero.
      const state::Connection& then =
          earlier[{process.pid, connection.state.serial}];
      rates.push_back(
          {&process, &connection,
           PerSecond(then.sent, connection.state.sent, seconds),
           PerSecond(then.received, connection.state.received, seconds)});
    }
  }
  std::ranges::stable_sort(rates, std::greater(), [](const Rate& rate) {
    return rate.sent + rate.received;
  });
  return rates;
}

}  // namespace smcsock::cli
