#include "wr/verbs/port_choice.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <functional>
#include <utility>

namespace smcsock::wr {
namespace verbs {
namespace {

enum class Family : uint8_t { kIpv4, kLinkLocal, kIpv6 };

Family FamilyOf(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  if (IN6_IS_ADDR_V4MAPPED(&address)) return Family::kIpv4;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? Family::kLinkLocal : Family::kIpv6;
}

// One address may be on several interfaces, such as VLANs.
const GidEntry* Exact(const PortEntry& port, const Route& route) {
  const auto rank = [&route](const GidEntry& entry) {
    return std::pair(entry.ifindex == route.ifindex, entry.type);
  };
  const GidEntry* best = nullptr;
  for (const GidEntry& entry : port.gids) {
    if (entry.gid == route.gid &&
        (best == nullptr || rank(entry) > rank(*best))) {
      best = &entry;
    }
  }
  return best;
}

const GidEntry* Nearest(const PortEntry& port, const GidEntry& like) {
  const GidEntry* best = nullptr;
  for (const GidEntry& entry : port.gids) {
    if (entry.type == like.type && FamilyOf(entry.gid) == FamilyOf(like.gid) &&
        (best == nullptr ||
         CommonBits(entry.gid, like.gid) > CommonBits(best->gid, like.gid))) {
      best = &entry;
    }
  }
  return best;
}

}  // namespace

std::vector<PortChoice> ChoosePorts(std::span<const PortEntry> ports,
                                    const Route& route, int network_bits,
                                    std::string_view list) {
  const auto named = std::ranges::find_if(ports, [&](const PortEntry& entry) {
    return entry.device == route.device && entry.port == route.port;
  });
  const GidEntry* source =
      named == ports.end() ? nullptr : Exact(*named, route);
  if (source == nullptr) return {};
  std::vector<PortChoice> choices = {
      {.device = route.device, .port = route.port, .source = *source}};
  for (const PortEntry& other : ports) {
    const GidEntry* entry = Nearest(other, *source);
    if (&other == &*named || entry == nullptr) continue;
    if (list.empty() ? CommonBits(entry->gid, route.gid) >= network_bits
                     : AllowsPort(list, other.device, other.port)) {
      choices.push_back(
          {.device = other.device, .port = other.port, .source = *entry});
    }
  }
  std::ranges::stable_sort(choices, std::greater(), [&](const PortChoice& c) {
    return CommonBits(c.source.gid, route.gid);
  });
  choices.resize(std::min(choices.size(), kMaxPorts));
  return choices;
}

}  // namespace verbs

bool AllowsPort(std::string_view list, std::string_view device, uint8_t port) {
  if (list.empty()) return true;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
    const size_t colon = item.find(':');
    int listed = port;
    if (colon != std::string_view::npos) {
      std::from_chars(item.begin() + colon + 1, item.end(), listed);
    }
    if (item.substr(0, colon) == device && listed == port) return true;
  }
  return false;
}

}  // namespace smcsock::wr
