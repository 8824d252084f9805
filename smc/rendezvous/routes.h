// Asks the kernel, through rtnetlink, which way a connection's packets go. The
// answers can wait for another process's changes, so hold no socket's lock.

#ifndef SMCSOCK_SMC_RENDEZVOUS_ROUTES_H_
#define SMCSOCK_SMC_RENDEZVOUS_ROUTES_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/private_fd.h"
#include "smc/protocol/four_tuple.h"

namespace smcsock {

// What a routing rule can tell TCP connections apart by.
struct RouteKey {
  Endpoint source;
  Endpoint destination;
  uid_t uid = 0;
  uint32_t mark = 0;
  uint8_t traffic_class = 0;
  int bound_interface = 0;
};

struct Interface {
  uint16_t hardware_type = 0;  // An ARPHRD_ value.
  std::string kind;            // As in `ip link add`. Empty for an adapter.
  uint32_t mtu = 0;
  // What it is stacked on or paired with, if that is in this namespace.
  int link = 0;
};

// Interfaces are named by their index.
class Routes {
 public:
  Routes();
  bool valid() const { return static_cast<bool>(netlink_); }

  std::optional<int> OutgoingInterface(const RouteKey& key) const;
  bool HasAddress(int interface, const Endpoint& address) const;
  std::optional<Interface> Describe(int interface) const;

 private:
  PrivateFd netlink_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_ROUTES_H_
