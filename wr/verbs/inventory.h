// The host's RDMA ports, as sysfs describes them. Loads no library.

#ifndef SMCSOCK_WR_VERBS_INVENTORY_H_
#define SMCSOCK_WR_VERBS_INVENTORY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "wr/types.h"

namespace smcsock::wr {

inline constexpr const char* kRdmaSysfs = "/sys/class/infiniband";
// A `max_gap` that misses a GID only after many addresses have been removed.
inline constexpr uint32_t kQuickGidGap = 16;

enum class GidType : uint8_t { kInfiniBand, kRoceV1, kRoceV2 };

struct GidEntry {
  uint32_t index = 0;
  Gid gid{};
  GidType type = GidType::kInfiniBand;
  std::string netdev;  // Empty on InfiniBand.
  // These three are the netdev's.
  Mac mac{};
  int ifindex = 0;
  uint32_t mtu = 0;
};

struct PortEntry {
  std::string device;
  uint8_t port = 0;
  std::string state;           // "ACTIVE", "DOWN", "INIT" and so on.
  std::string link_layer;      // "Ethernet" or "InfiniBand".
  std::vector<GidEntry> gids;  // Those in use, by index.
};

// Sorted by device and port. iWARP devices are left out: their queue pairs
// cannot be connected by number. A GID table may have a thousand entries, a
// file each, but fills from the front: reading stops at `max_gap` unused ones
// in a row.
std::vector<PortEntry> ListRdmaPorts(const std::string& root = kRdmaSysfs,
                                     uint32_t max_gap = UINT32_MAX);
// The names of those that are left out.
std::vector<std::string> ListIwarpDevices(const std::string& root = kRdmaSysfs);

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_VERBS_INVENTORY_H_
