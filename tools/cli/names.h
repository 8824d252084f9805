// How values are spelt, in tables and in JSON alike.

#ifndef SMCSOCK_TOOLS_CLI_NAMES_H_
#define SMCSOCK_TOOLS_CLI_NAMES_H_

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "smc/state/layout.h"
#include "tools/cli/tcp_table.h"
#include "wr/verbs/inventory.h"

namespace smcsock::cli {

const char* ModeName(state::Mode mode);
const char* ProviderName(state::Mode mode);
const char* RoleName(state::Role role);
const char* QpStateName(uint8_t qp_state);
const char* GidTypeName(wr::GidType type);
// How the shm device is listed beside real ones.
wr::PortEntry ShmPort();
std::string DeviceName(const state::Link& link);
const char* ControlName(state::Control control);
// Text that another process has padded with zeros, or has not.
std::string PaddedText(std::span<const char> text);
// Such as "local_write,remote_write".
std::string AccessText(uint32_t access);

// A v4-mapped address is shown as IPv4.
std::string AddressText(const std::array<uint8_t, 16>& address);
std::string GidText(const std::array<uint8_t, 16>& gid);
// "127.0.0.1:80" or "[::1]:80".
std::string EndpointText(const Endpoint& endpoint);
// Such as "512B", "64KiB" or "1.5MiB".
std::string SizeText(uint64_t bytes);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_NAMES_H_
