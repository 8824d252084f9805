#include "smc/rendezvous/routes.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/bytes.h"
#include "base/sys.h"

namespace smcsock {
namespace {

template <typename T>
Bytes BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

// Zero where `bytes` falls short.
template <typename T>
T ValueOf(Bytes bytes) {
  T value{};
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof value)),
                    reinterpret_cast<std::byte*>(&value));
  return value;
}

// The payload of the attribute of this type, or nothing.
Bytes Attribute(Bytes list, uint16_t type) {
  while (list.size() >= sizeof(rtattr)) {
    const auto header = ValueOf<rtattr>(list);
    if (header.rta_len < sizeof header || header.rta_len > list.size()) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type) {
      return list.first(header.rta_len).subspan(sizeof header);
    }
    list =
        list.subspan(std::min<size_t>(RTA_ALIGN(header.rta_len), list.size()));
  }
  return {};
}

// One request, and then its answer in the same buffer. Both are a Body and a
// list of attributes.
template <typename Body>
class Exchange {
 public:
  Exchange(uint16_t type, const Body& body) : type_(type) {
    Append(BytesOf(body));
  }

  void Add(uint16_t type, Bytes payload) {
    Append(BytesOf(
        rtattr{static_cast<uint16_t>(RTA_LENGTH(payload.size())), type}));
    Append(payload);
  }

  // False if the kernel has no answer. It has one by the time the request is
  // written.
  [[nodiscard]] bool Run(int netlink) {
    const nlmsghdr header{static_cast<uint32_t>(size_), type_, NLM_F_REQUEST};
    std::ranges::copy(BytesOf(header), buffer_.begin());
    if (sys::Call(SYS_write, netlink, buffer_.data(), size_) < 0) return false;
    sockaddr_nl sender{};
    socklen_t sender_size = sizeof sender;
    size_ = sys::Call(SYS_recvfrom, netlink, buffer_.data(), buffer_.size(),
                      MSG_DONTWAIT | MSG_TRUNC, &sender, &sender_size);
    return size_ >= kAttributesAt && size_ <= buffer_.size() &&
           sender.nl_pid == 0 &&
           ValueOf<nlmsghdr>(buffer_).nlmsg_type != NLMSG_ERROR;
  }

  Body body() const {
    return ValueOf<Body>(Bytes(buffer_).subspan(NLMSG_HDRLEN));
  }
  Bytes Get(uint16_t type) const {
    return Attribute(Bytes(buffer_).first(size_).subspan(kAttributesAt), type);
  }

 private:
  static constexpr size_t kAttributesAt = NLMSG_SPACE(sizeof(Body));

  void Append(Bytes bytes) {
    std::ranges::copy(bytes, buffer_.begin() + size_);
    size_ += RTA_ALIGN(bytes.size());
  }

  const uint16_t type_;
  std::array<std::byte, 16 << 10> buffer_{};
  size_t size_ = NLMSG_HDRLEN;
};

rtmsg RouteTo(const Endpoint& destination) {
  return {.rtm_family =
              static_cast<uint8_t>(destination.IsV4() ? AF_INET : AF_INET6),
          .rtm_dst_len =
              static_cast<uint8_t>(8 * destination.AddressBytes().size())};
}

}  // namespace

Routes::Routes()
    : netlink_(PrivateFd::OpenBriefly([] {
        return sys::Call(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC,
                         NETLINK_ROUTE);
      })) {}

std::optional<int> Routes::OutgoingInterface(const RouteKey& key) const {
  rtmsg route = RouteTo(key.destination);
  route.rtm_src_len = route.rtm_dst_len;
  route.rtm_tos = key.traffic_class;
  Exchange exchange(RTM_GETROUTE, route);
  exchange.Add(RTA_SRC, key.source.AddressBytes());
  exchange.Add(RTA_DST, key.destination.AddressBytes());
  exchange.Add(RTA_IP_PROTO, BytesOf(uint8_t{IPPROTO_TCP}));
  exchange.Add(RTA_SPORT, BytesOf(htons(key.source.port)));
  exchange.Add(RTA_DPORT, BytesOf(htons(key.destination.port)));
  exchange.Add(RTA_UID, BytesOf(key.uid));
  exchange.Add(RTA_MARK, BytesOf(key.mark));
  exchange.Add(RTA_OIF, BytesOf(key.bound_interface));
  if (!exchange.Run(netlink_.get())) return std::nullopt;
  return ValueOf<int>(exchange.Get(RTA_OIF));
}

// Each address has a local route, whose table entry names its interface.
bool Routes::HasAddress(int interface, const Endpoint& address) const {
  rtmsg route = RouteTo(address);
  route.rtm_flags = RTM_F_FIB_MATCH;
  Exchange exchange(RTM_GETROUTE, route);
  exchange.Add(RTA_DST, address.AddressBytes());
  exchange.Add(RTA_OIF, BytesOf(interface));
  return exchange.Run(netlink_.get()) &&
         exchange.body().rtm_type == RTN_LOCAL &&
         ValueOf<int>(exchange.Get(RTA_OIF)) == interface;
}

std::optional<Interface> Routes::Describe(int interface) const {
  Exchange exchange(RTM_GETLINK, ifinfomsg{.ifi_index = interface});
  if (!exchange.Run(netlink_.get())) return std::nullopt;
  const Bytes kind = Attribute(exchange.Get(IFLA_LINKINFO), IFLA_INFO_KIND);
  const auto* text = reinterpret_cast<const char*>(kind.data());
  return Interface{.hardware_type = exchange.body().ifi_type,
                   .kind = {text, std::find(text, text + kind.size(), '\0')},
                   .mtu = ValueOf<uint32_t>(exchange.Get(IFLA_MTU)),
                   .link = exchange.Get(IFLA_LINK_NETNSID).empty()
                               ? ValueOf<int>(exchange.Get(IFLA_LINK))
                               : 0};
}

}  // namespace smcsock
