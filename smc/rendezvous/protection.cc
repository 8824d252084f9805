#include "smc/rendezvous/protection.h"

#include <linux/tcp.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

#include "base/private_fd.h"
#include "base/sys.h"

namespace smcsock {
namespace {

constexpr uint32_t kLargestPacket = 65535;

// These put packets on the wire as they are. Any other kind may be a tunnel.
constexpr auto kPlainKinds = std::to_array<std::string_view>(
    {"", "bond", "bridge", "dsa", "ipoib", "netkit", "team", "veth", "vrf"});
// These are as plain as the interface that they are stacked on.
constexpr auto kStackedKinds =
    std::to_array<std::string_view>({"ipvlan", "macvlan", "vlan"});
constexpr auto kPlainHardware =
    std::to_array<uint16_t>({ARPHRD_ETHER, ARPHRD_INFINIBAND, ARPHRD_LOOPBACK});

// Nothing else carries packets so large, and IPsec would take room from them.
bool IsPlainLoopback(const SocketPath& path) {
  return path.is_local && path.mtu >= kLargestPacket;
}

uint32_t PathMtu(int fd, bool is_v4) {
  const uint32_t mtu =
      is_v4 ? sys::GetOption<uint32_t>(fd, IPPROTO_IP, IP_MTU)
            : sys::GetOption<uint32_t>(fd, IPPROTO_IPV6, IPV6_MTU);
  if (mtu != 0) return mtu;
  // Setting IP_TOS or a mark drops the socket's route until the next packet.
  return sys::GetOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).tcpi_pmtu;
}

// An accepted socket keeps it where a datagram socket has its multicast
// interface. IPv4 shows that only while IP_PKTINFO is on.
int ArrivalInterface(int fd, bool is_v4) {
  if (!is_v4) {
    return sys::GetOption<int>(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF);
  }
  const bool was_on = sys::GetOption<uint32_t>(fd, IPPROTO_IP, IP_PKTINFO) != 0;
  if (!was_on) sys::SetIntOption(fd, IPPROTO_IP, IP_PKTINFO, 1);
  // It is the first of the control messages, so there is room for no other.
  std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo))> message{};
  socklen_t size = message.size();
  sys::Call(SYS_getsockopt, fd, IPPROTO_IP, IP_PKTOPTIONS, &message, &size);
  if (!was_on) sys::SetIntOption(fd, IPPROTO_IP, IP_PKTINFO, 0);
  in_pktinfo info{};
  std::memcpy(&info, &message[CMSG_LEN(0)], sizeof info);
  return info.ipi_ifindex;
}

bool IsPlain(const Routes& routes, std::optional<Interface> interface) {
  while (interface && std::ranges::count(kStackedKinds, interface->kind) != 0) {
    if (interface->link == 0) return true;
    interface = routes.Describe(interface->link);
  }
  return interface && std::ranges::count(kPlainKinds, interface->kind) != 0 &&
         std::ranges::count(kPlainHardware, interface->hardware_type) != 0;
}

}  // namespace

SocketPath SocketPath::Of(int fd, const FourTuple& tuple, bool is_opener,
                          bool is_local) {
  const bool is_v4 = tuple.opener.IsV4();
  SocketPath path{.is_local = is_local, .mtu = PathMtu(fd, is_v4)};
  if (IsPlainLoopback(path)) return path;
  struct stat status{};
  sys::Call(SYS_fstat, fd, &status);
  const uint32_t traffic_class =
      is_v4 ? sys::GetOption<uint32_t>(fd, IPPROTO_IP, IP_TOS)
            : sys::GetOption<uint32_t>(fd, IPPROTO_IPV6, IPV6_TCLASS);
  path.key = {
      .source = is_opener ? tuple.opener : tuple.acceptor,
      .destination = is_opener ? tuple.acceptor : tuple.opener,
      .uid = status.st_uid,
      .mark = sys::GetOption<uint32_t>(fd, SOL_SOCKET, SO_MARK),
      .traffic_class = static_cast<uint8_t>(IPTOS_DSCP(traffic_class)),
      .bound_interface = sys::GetOption<int>(fd, SOL_SOCKET, SO_BINDTOIFINDEX)};
  if (!is_opener) path.arrival_interface = ArrivalInterface(fd, is_v4);
  return path;
}

Reason CheckProtection(const SocketPath& path) {
  if (IsPlainLoopback(path)) return Reason::kNone;
  const Routes routes;
  if (!routes.valid()) {
    return PrivateFd::Spare() > 0 ? Reason::kKernel : Reason::kNoDescriptors;
  }
  const std::optional<int> outgoing = routes.OutgoingInterface(path.key);
  if (!outgoing) return Reason::kOtherRoute;
  const std::optional<Interface> interface = routes.Describe(*outgoing);
  if (!interface) return Reason::kKernel;
  // A firewall's mark can send packets into a tunnel that no route shows. The
  // other end then sees them come out of one.
  const int arrival = path.arrival_interface;
  if (!IsPlain(routes, interface) ||
      (arrival != 0 && arrival != *outgoing &&
       !IsPlain(routes, routes.Describe(arrival)))) {
    return Reason::kTunnel;
  }
  // Only root can list IPsec's policies, but anyone can see the room that its
  // headers take. A route's own MTU would hide that, so it counts as IPsec too.
  if (path.mtu < std::min(interface->mtu, kLargestPacket))
    return Reason::kIpsec;
  // RDMA uses the port that has the socket's address, wherever its route goes.
  if (path.is_local) return Reason::kNone;
  // It knows nothing of the socket's mark or interface, such as a VRF.
  const RouteKey plain{path.key.source, path.key.destination};
  const bool steered = path.key.mark != 0 || path.key.bound_interface != 0;
  return routes.HasAddress(*outgoing, path.key.source) &&
                 (!steered || routes.OutgoingInterface(plain) == outgoing)
             ? Reason::kNone
             : Reason::kOtherRoute;
}

}  // namespace smcsock
