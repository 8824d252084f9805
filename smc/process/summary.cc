#include "smc/process/summary.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <cinttypes>
#include <cstdint>

#include "base/log.h"
#include "base/reason.h"
#include "base/sys.h"
#include "smc/socket/all_sockets.h"
#include "smc/state/fallback.h"
#include "smc/state/publisher.h"

namespace smcsock {

void PrintSummary() {
  using state::Get;
  state::Header& header = state::header();
  if (Get(header.connections_opened) == 0) return;
  // A signal may come while the process exits.
  static constinit std::atomic<int64_t> printed_by{0};
  const int64_t pid = sys::Call(SYS_getpid);
  if (printed_by.exchange(pid) == pid) return;
  uint64_t ring_bytes = 0;
  uint64_t tcp_bytes = 0;
  const auto add = [&](state::Traffic& traffic) {
    constexpr uint64_t kCount = ~state::Earlier::kMoving;
    ring_bytes += (Get(traffic.shm_bytes) + Get(traffic.rdma_bytes)) & kCount;
    tcp_bytes += Get(traffic.tcp_bytes) & kCount;
  };
  state::ForEachConnectionBlock([&](state::Connection& block) {
    add(block.sent.traffic);
    add(block.received.traffic);
    add(block.earlier.sent);
    add(block.earlier.received);
  });
  std::array<uint64_t, kReasonCount> fallbacks{};
  for (size_t i = 0; i < kReasonCount; ++i)
    fallbacks[i] = Get(header.fallbacks[i]);
  ForEachSocket([&](Socket& socket) {
    state::Connection& record = socket.record();
    if (Get(record.kind) != state::Kind::kConnection) return;
    const Reason reason =
        state::FallbackReason(static_cast<Reason>(Get(record.reason)));
    fallbacks[static_cast<size_t>(reason) % kReasonCount] +=
        Get(record.upgrades) == 0;
  });

  const char* name = program_invocation_short_name;
  PrintLine("%.64s: %" PRIu64 " of %" PRIu64
            " connections accelerated; %" PRIu64
            " bytes through rings, %" PRIu64 " through TCP",
            name, Get(header.connections_accelerated),
            Get(header.connections_opened), ring_bytes, tcp_bytes);
  for (size_t i = 0; i < kReasonCount; ++i) {
    const auto reason = static_cast<Reason>(i);
    if (fallbacks[i] != 0) {
      PrintLine("%.64s: %" PRIu64 " stayed on TCP: %s (%s)", name, fallbacks[i],
                ReasonText(reason), ReasonName(reason));
    }
    const uint64_t hand_backs = Get(header.hand_backs[i]);
    if (hand_backs != 0 && reason != Reason::kShutdown &&
        reason != Reason::kResizing) {
      PrintLine("%.64s: %" PRIu64 " handed back: %s (%s)", name, hand_backs,
                ReasonText(reason), ReasonName(reason));
    }
  }
}

}  // namespace smcsock
