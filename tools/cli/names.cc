#include "tools/cli/names.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "wr/types.h"

namespace smcsock::cli {

const char* ModeName(state::Mode mode) {
  if (mode == state::Mode::kTcp) return "tcp";
  return mode == state::Mode::kShm ? "shm" : "rdma";
}

const char* ProviderName(state::Mode mode) {
  return mode == state::Mode::kShm ? "shm" : "verbs";
}

const char* RoleName(state::Role role) {
  return role == state::Role::kClient ? "client" : "server";
}

const char* QpStateName(uint8_t qp_state) {
  switch (static_cast<wr::QpState>(qp_state)) {
    case wr::QpState::kReset:
      return "RESET";
    case wr::QpState::kInit:
      return "INIT";
    case wr::QpState::kRtr:
      return "RTR";
    case wr::QpState::kRts:
      return "RTS";
    case wr::QpState::kErr:
      return "ERR";
  }
  return "UNKNOWN";
}

const char* GidTypeName(wr::GidType type) {
  if (type == wr::GidType::kInfiniBand) return "IB";
  return type == wr::GidType::kRoceV1 ? "RoCEv1" : "RoCEv2";
}

wr::PortEntry ShmPort() {
  return {
      .device = "shm", .port = 1, .state = "ACTIVE", .link_layer = "memory"};
}

std::string DeviceName(const state::Link& link) {
  return {link.device.data(), strnlen(link.device.data(), link.device.size())};
}

const char* ControlName(state::Control control) {
  if (control == state::Control::kOpen) return "open";
  return control == state::Control::kSilent ? "silent" : "closed";
}

std::string PaddedText(std::span<const char> text) {
  return {text.begin(), std::ranges::find(text, '\0')};
}

std::string AccessText(uint32_t access) {
  std::vector<std::string> flags;
  if (access & wr::kLocalWrite) flags.emplace_back("local_write");
  if (access & wr::kRemoteWrite) flags.emplace_back("remote_write");
  access &= ~(wr::kLocalWrite | wr::kRemoteWrite);
  if (access != 0) flags.push_back(absl::StrFormat("%#x", access));
  return flags.empty() ? "none" : absl::StrJoin(flags, ",");
}

std::string GidText(const std::array<uint8_t, 16>& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
  return text.data();
}

std::string AddressText(const std::array<uint8_t, 16>& address) {
  const std::string text = GidText(address);
  return absl::StrContains(text, '.')
             ? std::string(absl::StripPrefix(text, "::ffff:"))
             : text;
}

std::string EndpointText(const Endpoint& endpoint) {
  const std::string address = AddressText(endpoint.address);
  return absl::StrContains(address, ':')
             ? absl::StrCat("[", address, "]:", endpoint.port)
             : absl::StrCat(address, ":", endpoint.port);
}

std::string SizeText(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = (static_cast<int>(std::bit_width(bytes | 1)) - 1) / 10;
  const double value = std::ldexp(static_cast<double>(bytes), -10 * unit);
  return absl::StrCat(absl::StripSuffix(absl::StrFormat("%.1f", value), ".0"),
                      kUnits[unit]);
}

}  // namespace smcsock::cli
