#include "smc/process/summary.h"

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdint>

#include "base/log.h"
#include "base/reason.h"
#include "smc/socket/all_sockets.h"
#include "smc/state/publisher.h"

namespace smcsock {

void PrintSummary() {
  using state::Get;
  state::Header& header = state::header();
  if (Get(header.connections_opened) == 0) return;
  uint64_t ring_bytes = 0;
  uint64_t tcp_bytes = 0;
  const auto add = [&](state::Traffic& traffic) {
    ring_bytes += Get(traffic.shm_bytes) + Get(traffic.rdma_bytes);
    tcp_bytes += Get(traffic.tcp_bytes);
  };
  add(header.sent);
  add(header.received);
  std::array<uint64_t, kReasonCount> fallbacks{};
  for (size_t i = 0; i < kReasonCount; ++i)
    fallbacks[i] = Get(header.fallbacks[i]);
  ForEachSocket([&](Socket& socket) {
    state::Connection& record = socket.record();
    if (Get(record.kind) != state::Kind::kConnection) return;
    add(record.sent.traffic);
    add(record.received.traffic);
    fallbacks[Get(record.reason) % kReasonCount] += Get(record.upgrades) == 0;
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
