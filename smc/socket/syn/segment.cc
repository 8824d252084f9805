#include "smc/socket/syn/segment.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstddef>

namespace smcsock::syn {
namespace {

constexpr size_t kV4HeaderSize = 20;
constexpr size_t kV6HeaderSize = 40;
constexpr size_t kTcpHeaderSize = 20;

uint32_t FindTimestamp(Bytes options) {
  while (options.size() >= TCPOLEN_TIMESTAMP) {
    const uint64_t kind = GetField<1>(options, 0);
    if (kind == TCPOPT_EOL) break;
    if (kind == TCPOPT_TIMESTAMP) return GetField<4>(options, 2);
    const size_t size = kind == TCPOPT_NOP ? 1 : GetField<1>(options, 1);
    options = options.subspan(std::clamp<size_t>(size, 1, options.size()));
  }
  return 0;
}

}  // namespace

std::optional<Segment> ParsePacket(Bytes packet) {
  if (packet.size() < kV4HeaderSize + kTcpHeaderSize) return std::nullopt;
  const uint64_t version = GetField<1>(packet, 0) >> 4;
  const bool is_v4 = version == 4;
  const size_t tcp = is_v4 ? (GetField<1>(packet, 0) & 15) * 4 : kV6HeaderSize;
  if ((!is_v4 && version != 6) || tcp < kV4HeaderSize ||
      GetField<1>(packet, is_v4 ? 9 : 6) != IPPROTO_TCP ||
      tcp + kTcpHeaderSize > packet.size()) {
    return std::nullopt;
  }
  const size_t options = tcp + kTcpHeaderSize;
  const size_t end = tcp + (GetField<1>(packet, tcp + 12) >> 4) * 4;
  const size_t total =
      is_v4 ? GetField<2>(packet, 2) : GetField<2>(packet, 4) + kV6HeaderSize;
  if (end < options || end > packet.size() || end > total) return std::nullopt;
  const uint64_t label =
      is_v4 ? GetField<2>(packet, 4) : GetField<4>(packet, 0) & 0xfffff;
  return Segment{
      .fields = {.sequence =
                     static_cast<uint32_t>(GetField<4>(packet, tcp + 4)),
                 .label = static_cast<uint32_t>(label),
                 .timestamp =
                     FindTimestamp(packet.subspan(options, end - options)),
                 .is_v4 = is_v4},
      .payload = static_cast<uint32_t>(total - end)};
}

std::optional<Segment> ParseEthernetFrame(Bytes frame) {
  if (frame.size() < ETHER_HDR_LEN) return std::nullopt;
  const uint64_t type = GetField<2>(frame, ETHER_HDR_LEN - ETHER_TYPE_LEN);
  if (type != ETHERTYPE_IP && type != ETHERTYPE_IPV6) return std::nullopt;
  return ParsePacket(frame.subspan(ETHER_HDR_LEN));
}

}  // namespace smcsock::syn
