// Which ports, and which of their GIDs, a link group may use.

#ifndef SMCSOCK_WR_VERBS_PORT_CHOICE_H_
#define SMCSOCK_WR_VERBS_PORT_CHOICE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "wr/types.h"
#include "wr/verbs/inventory.h"

namespace smcsock::wr::verbs {

// Each costs two descriptors, and a host may have dozens of virtual functions.
inline constexpr size_t kMaxPorts = 4;

struct PortChoice {
  std::string device;
  uint8_t port = 0;
  GidEntry source;
};

// First the named port, as RoCE v2 if it has the GID both ways. Then the others
// that have a GID of the same type and family, nearest address first. Empty if
// the named port lacks the GID.
std::vector<PortChoice> ChoosePorts(std::span<const PortEntry> ports,
                                    const std::string& device, uint8_t port,
                                    const Gid& gid);

}  // namespace smcsock::wr::verbs

#endif  // SMCSOCK_WR_VERBS_PORT_CHOICE_H_
