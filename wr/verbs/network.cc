#include "wr/verbs/network.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <bit>
#include <cstring>

#include "base/private_fd.h"

namespace smcsock::wr::verbs {
namespace {

constexpr Gid kAllOnes = {255, 255, 255, 255, 255, 255, 255, 255,
                          255, 255, 255, 255, 255, 255, 255, 255};
constexpr Gid kMappedIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255};

// Puts an IP address over the end of `gid`.
Gid Overlay(Gid gid, const sockaddr* address) {
  if (address->sa_family == AF_INET6) {
    return std::bit_cast<Gid>(
        reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  const in_addr& four = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  std::memcpy(&gid[gid.size() - sizeof four], &four, sizeof four);
  return gid;
}

}  // namespace

int NetworkBits(const Gid& gid) {
  constexpr int kSubnetPrefix = 64;
  const auto address = std::bit_cast<in6_addr>(gid);
  // Separate InfiniBand fabrics share the default prefix, which is link-local.
  int bits = IN6_IS_ADDR_V4MAPPED(&address) || IN6_IS_ADDR_LINKLOCAL(&address)
                 ? CommonBits(gid, gid)
                 : kSubnetPrefix;
  ifaddrs* list = nullptr;
  {
    const PrivateFd::SlowOpening opening;
    if (getifaddrs(&list) != 0) return bits;
  }
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* own = entry->ifa_addr;
    if (own != nullptr && entry->ifa_netmask != nullptr &&
        (own->sa_family == AF_INET || own->sa_family == AF_INET6) &&
        Overlay(kMappedIpv4, own) == gid) {
      bits = CommonBits(Overlay(kAllOnes, entry->ifa_netmask), kAllOnes);
    }
  }
  freeifaddrs(list);
  return bits;
}

}  // namespace smcsock::wr::verbs
