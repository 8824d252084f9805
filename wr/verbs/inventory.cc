#include "wr/verbs/inventory.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <netinet/ether.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <string_view>
#include <utility>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/sys.h"

namespace smcsock::wr {
namespace {

// Lends `use` a descriptor. It is too short-lived to be worth moving high.
template <typename Use>
void WithFile(const std::string& path, Use use) {
  const PrivateFd::Opening opening;
  const int64_t fd =
      sys::Call(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return;
  use(fd);
  sys::Call(SYS_close, fd);
}

// Empty on failure.
std::string FirstLine(const std::string& path) {
  std::array<char, 128> buffer{};
  WithFile(path, [&](int64_t fd) {
    sys::Call(SYS_read, fd, buffer.data(), buffer.size() - 1);
  });
  const std::string_view text(buffer.data());
  return std::string(text.substr(0, text.find('\n')));
}

std::vector<std::string> Children(const std::string& path) {
  std::vector<std::string> names;
  WithFile(path, [&](int64_t fd) {
    alignas(dirent64) std::array<char, 4096> buffer{};
    int64_t size = 0;
    while ((size = sys::Call(SYS_getdents64, fd, buffer.data(),
                             buffer.size())) > 0) {
      for (int64_t at = 0; at < size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
        at += entry->d_reclen;
      }
    }
  });
  // Shorter first, so that 2 comes before 10.
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return names;
}

uint32_t LeadingNumber(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

void ReadNetdev(const std::string& root, GidEntry& entry) {
  if (entry.netdev.empty()) return;
  const std::string path = root + "/../net/" + entry.netdev;
  ether_addr address{};
  ether_aton_r(FirstLine(path + "/address").c_str(), &address);
  entry.mac = std::bit_cast<Mac>(address);
  entry.ifindex = static_cast<int>(LeadingNumber(FirstLine(path + "/ifindex")));
  entry.mtu = LeadingNumber(FirstLine(path + "/mtu"));
}

std::vector<GidEntry> ReadGids(const std::string& port, bool ethernet,
                               uint32_t max_gap) {
  const auto attribute = [&port](const char* folder, const std::string& index) {
    return FirstLine(port + folder + index);
  };
  std::vector<GidEntry> gids;
  for (uint32_t number = 0, gap = 0; gap < max_gap; ++number) {
    const std::string index = std::to_string(number);
    GidEntry entry{.index = number};
    if (inet_pton(AF_INET6, attribute("/gids/", index).c_str(),
                  entry.gid.data()) != 1) {
      break;  // The table's end.
    }
    // An unused InfiniBand entry has the subnet prefix and no GUID.
    constexpr Gid kUnused{};
    const size_t from = ethernet ? 0 : kUnused.size() / 2;
    if (std::equal(entry.gid.begin() + from, entry.gid.end(),
                   kUnused.begin())) {
      ++gap;
      continue;
    }
    gap = 0;
    if (ethernet) {
      entry.type = attribute("/gid_attrs/types/", index) == "RoCE v2"
                       ? GidType::kRoceV2
                       : GidType::kRoceV1;
      entry.netdev = attribute("/gid_attrs/ndevs/", index);
    }
    gids.push_back(std::move(entry));
  }
  return gids;
}

PortEntry ReadPort(const std::string& root, const std::string& device,
                   const std::string& number, uint32_t max_gap) {
  const std::string path = root + "/" + device + "/ports/" + number;
  PortEntry port{.device = device,
                 .port = static_cast<uint8_t>(LeadingNumber(number)),
                 .state = FirstLine(path + "/state"),
                 .link_layer = FirstLine(path + "/link_layer")};
  port.state.erase(0, port.state.find(' ') + 1);  // From "4: ACTIVE".
  port.gids = ReadGids(path, port.link_layer == "Ethernet", max_gap);
  for (GidEntry& gid : port.gids) ReadNetdev(root, gid);
  return port;
}

bool IsChannelAdapter(const std::string& root, const std::string& device) {
  return FirstLine(root + "/" + device + "/node_type") == "1: CA";
}

std::vector<std::string> PortNumbers(const std::string& root,
                                     const std::string& device) {
  return Children(root + "/" + device + "/ports");
}

}  // namespace

std::vector<PortEntry> ListRdmaPorts(const std::string& root,
                                     uint32_t max_gap) {
  std::vector<PortEntry> ports;
  for (const std::string& device : Children(root)) {
    if (!IsChannelAdapter(root, device)) continue;
    for (const std::string& number : PortNumbers(root, device)) {
      ports.push_back(ReadPort(root, device, number, max_gap));
    }
  }
  return ports;
}

std::vector<std::string> ListIwarpDevices(const std::string& root) {
  std::vector<std::string> devices = Children(root);
  std::erase_if(devices, [&root](const std::string& device) {
    return FirstLine(root + "/" + device + "/node_type") != "4: RNIC";
  });
  return devices;
}

}  // namespace smcsock::wr
