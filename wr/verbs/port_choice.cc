#include "wr/verbs/port_choice.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <functional>

namespace smcsock::wr::verbs {
namespace {

enum class Family : uint8_t { kIpv4, kLinkLocal, kIpv6 };

Family FamilyOf(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  if (IN6_IS_ADDR_V4MAPPED(&address)) return Family::kIpv4;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? Family::kLinkLocal : Family::kIpv6;
}

int CommonBits(const Gid& a, const Gid& b) {
  int bits = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    bits += std::countl_zero(static_cast<uint8_t>(a[i] ^ b[i]));
    if (a[i] != b[i]) break;
  }
  return bits;
}

const GidEntry* Exact(const PortEntry& port, const Gid& gid) {
  const GidEntry* best = nullptr;
  for (const GidEntry& entry : port.gids) {
    if (entry.gid == gid && (best == nullptr || entry.type > best->type)) {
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
                                    const std::string& device, uint8_t port,
                                    const Gid& gid) {
  const auto named = std::ranges::find_if(ports, [&](const PortEntry& entry) {
    return entry.device == device && entry.port == port;
  });
  const GidEntry* source = named == ports.end() ? nullptr : Exact(*named, gid);
  if (source == nullptr) return {};
  std::vector<PortChoice> choices = {
      {.device = device, .port = port, .source = *source}};
  for (const PortEntry& other : ports) {
    const GidEntry* entry = Nearest(other, *source);
    if (&other != &*named && entry != nullptr) {
      choices.push_back(
          {.device = other.device, .port = other.port, .source = *entry});
    }
  }
  std::ranges::stable_sort(choices, std::greater(), [&](const PortChoice& c) {
    return CommonBits(c.source.gid, gid);
  });
  choices.resize(std::min(choices.size(), kMaxPorts));
  return choices;
}

}  // namespace smcsock::wr::verbs
