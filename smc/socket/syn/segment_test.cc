#include "smc/socket/syn/segment.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

namespace smcsock::syn {
namespace {

using Packet = std::vector<uint8_t>;

// A header with a timestamp after two NOPs.
const Packet kTcp = {0x9c, 0x40, 0x1b, 0x58, 0x11, 0x22, 0x33, 0x44, 0, 0, 0,
                     0,    0x80, 0x18, 1,    0,    0,    0,    0,    0, 1, 1,
                     8,    10,   0xa1, 0xa2, 0xa3, 0xa4, 0,    0,    0, 0};

Packet Join(Packet first, const Packet& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Both announce 100 bytes of payload.
Packet V4() {
  return Join({0x45, 0, 0,  152, 0xbe, 0xef, 0x40, 0, 64, 6,
               0,    0, 10, 1,   0,    2,    10,   1, 0,  3},
              kTcp);
}
Packet V6() {
  return Join(Join({0x60, 0x1a, 0xbc, 0xde, 0, 132, 6, 64}, Packet(32)), kTcp);
}

Bytes View(const Packet& packet) { return std::as_bytes(std::span(packet)); }

TEST(Segment, ReadsBothVersions) {
  const Segment v4 = ParsePacket(View(V4())).value_or(Segment{});
  EXPECT_EQ(v4.fields, (Fields{0x11223344, 0xbeef, 0xa1a2a3a4, true}));
  EXPECT_EQ(v4.payload, 100U);
  const Segment v6 = ParsePacket(View(V6())).value_or(Segment{});
  EXPECT_EQ(v6.fields, (Fields{0x11223344, 0xabcde, 0xa1a2a3a4, false}));
  EXPECT_EQ(v6.payload, 100U);
}

TEST(Segment, NeedsWholeHeaders) {
  for (const Packet& packet : {V4(), V6()}) {
    for (size_t size = 0; size < packet.size(); ++size) {
      EXPECT_FALSE(ParsePacket(View(packet).first(size))) << size;
    }
  }
}

TEST(Segment, NeedsTcpInIp) {
  Packet udp = V4();
  udp[9] = 17;
  EXPECT_FALSE(ParsePacket(View(udp)));
  const auto frame = [](uint8_t type) {
    return Join(Join(Packet(12), {8, type}), V4());
  };
  EXPECT_TRUE(ParseEthernetFrame(View(frame(0))));
  EXPECT_FALSE(ParseEthernetFrame(View(frame(6))));
}

}  // namespace
}  // namespace smcsock::syn
