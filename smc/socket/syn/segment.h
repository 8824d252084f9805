// The fields of a TCP segment that NAT keeps and a proxy does not.

#ifndef SMCSOCK_SMC_SOCKET_SYN_SEGMENT_H_
#define SMCSOCK_SMC_SOCKET_SYN_SEGMENT_H_

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace smcsock::syn {

struct Fields {
  uint32_t sequence = 0;
  uint32_t label = 0;      // The IPv4 id, or the IPv6 flow label.
  uint32_t timestamp = 0;  // 0 if there is none.
  bool is_v4 = false;

  bool operator==(const Fields&) const = default;
};

struct Segment {
  Fields fields;
  uint32_t payload = 0;  // Its size, by the IP header.
};

// Both need the headers whole, and none of the payload.
std::optional<Segment> ParsePacket(Bytes packet);
std::optional<Segment> ParseEthernetFrame(Bytes frame);

}  // namespace smcsock::syn

#endif  // SMCSOCK_SMC_SOCKET_SYN_SEGMENT_H_
