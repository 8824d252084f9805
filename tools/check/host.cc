#include "tools/check/host.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/settings.h"
#include "base/version.h"
#include "smc/key/key_file.h"
#include "tools/cli/file.h"
#include "tools/cli/key_check.h"
#include "tools/cli/names.h"
#include "wr/verbs/inventory.h"

namespace smcsock::check {
namespace {

std::string ReadLine(const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(cli::ReadFile(path)));
}

std::string DeviceFolder(const wr::PortEntry& port) {
  return absl::StrCat(wr::kRdmaSysfs, "/", port.device);
}

std::string PortFolder(const wr::PortEntry& port) {
  return absl::StrCat(DeviceFolder(port), "/ports/", port.port);
}

std::string Describe(const wr::PortEntry& port) {
  std::vector<std::string> words = {absl::StrCat(
      port.device, "/", port.port, " ", port.link_layer, " ", port.state)};
  const auto add = [&words](const char* label, const std::string& value) {
    if (!value.empty()) words.push_back(label + value);
  };
  add("", ReadLine(PortFolder(port) + "/rate"));
  add("driver ", std::filesystem::path(
                     cli::ReadLink(DeviceFolder(port) + "/device/driver"))
                     .filename());
  add("firmware ", ReadLine(DeviceFolder(port) + "/fw_ver"));
  return absl::StrJoin(words, ", ");
}

std::span<const PortList::Range> ControlRanges() {
  const PortList& list = settings().rdma_control_ports;
  return std::span(list.ranges).first(list.size);
}

std::string ControlPortsText() {
  if (ControlRanges().empty()) {
    return absl::StrReplaceAll(
        ReadLine("/proc/sys/net/ipv4/ip_local_port_range"), {{"\t", "-"}});
  }
  return absl::StrJoin(ControlRanges(), ",",
                       [](std::string* text, PortList::Range range) {
                         absl::StrAppend(text, range.first);
                         if (range.last != range.first)
                           absl::StrAppend(text, "-", range.last);
                       });
}

}  // namespace

Host DescribeHost() {
  Host host{.release = absl::StrCat(kVersion), .findings = cli::RunChecks()};
  utsname names{};
  uname(&names);
  host.system =
      absl::StrCat("Linux ", names.release, ", glibc ", gnu_get_libc_version());
  host.network = absl::StrCat(
      std::hash<std::string>()(ReadLine("/proc/sys/kernel/random/boot_id") +
                               cli::ReadLink("/proc/self/ns/net")));
  if (const key::Loaded loaded = key::Load(key::PathToRead().data());
      loaded.reason == Reason::kNone) {
    host.fingerprint = cli::Fingerprint(loaded.key);
  }
  for (const wr::PortEntry& port : wr::ListRdmaPorts()) {
    host.devices.push_back(Describe(port));
    if (port.state != "ACTIVE") continue;
    for (const wr::GidEntry& entry : port.gids) {
      host.has_infiniband |= entry.type == wr::GidType::kInfiniBand;
      const std::string address = cli::AddressText(entry.gid);
      if (entry.type == wr::GidType::kInfiniBand ||
          address.starts_with("fe80:") ||
          std::ranges::count(host.roce_addresses, address) > 0) {
        continue;
      }
      host.roce_addresses.push_back(address);
    }
  }
  host.control_ports = ControlPortsText();
  return host;
}

std::optional<Socket> ListenAsForControl(const std::string& address) {
  static constexpr PortList::Range kAny{0, 0};
  for (const PortList::Range range :
       ControlRanges().empty() ? std::span(&kAny, 1) : ControlRanges()) {
    for (int port = range.first; port <= range.last; ++port) {
      try {
        return Socket::Listen({address, port});
      } catch (const Error&) {
        continue;
      }
    }
  }
  return std::nullopt;
}

int64_t RdmaPacketsReceived() {
  int64_t total = -1;
  for (const wr::PortEntry& port :
       wr::ListRdmaPorts(wr::kRdmaSysfs, wr::kQuickGidGap)) {
    int64_t count = 0;
    // Soft-RoCE has only the second.
    if (!absl::SimpleAtoi(
            ReadLine(PortFolder(port) + "/counters/port_rcv_packets"),
            &count) &&
        !absl::SimpleAtoi(ReadLine(PortFolder(port) + "/hw_counters/rcvd_pkts"),
                          &count)) {
      return -1;
    }
    total = std::max<int64_t>(total, 0) + count;
  }
  return total;
}

}  // namespace smcsock::check
