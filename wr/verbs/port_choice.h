// Which ports, and which of their GIDs, a link group may use.

#ifndef SMCSOCK_WR_VERBS_PORT_CHOICE_H_
#define SMCSOCK_WR_VERBS_PORT_CHOICE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wr/types.h"
#include "wr/verbs/inventory.h"

namespace smcsock::wr {

// Where traffic to a peer leaves this host, and how it goes on.
struct Route {
  std::string device;
  uint8_t port = 0;
  Gid gid{};
  int ifindex = 0;  // Of the interface that TCP uses, or 0.
  Path path;
};

// `list` is the value of SMCSOCK_RDMA_DEVICES. An empty one allows all.
bool AllowsPort(std::string_view list, std::string_view device, uint8_t port);

namespace verbs {

// Each may cost a context, and a host may have dozens of virtual functions.
inline constexpr size_t kMaxPorts = 4;

struct PortChoice {
  std::string device;
  uint8_t port = 0;
  GidEntry source;
};

// First the route's port, as RoCE v2 if it has the GID both ways. Then others
// that have a GID of the same type and family, nearest address first: those in
// `list`, or without a list those that share the first `network_bits` of the
// route's GID. Empty if the route's port lacks the GID.
std::vector<PortChoice> ChoosePorts(std::span<const PortEntry> ports,
                                    const Route& route, int network_bits,
                                    std::string_view list);

}  // namespace verbs
}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_VERBS_PORT_CHOICE_H_
