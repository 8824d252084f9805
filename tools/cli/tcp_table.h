// The kernel's list of TCP sockets, as in /proc/net/tcp and tcp6.

#ifndef SMCSOCK_TOOLS_CLI_TCP_TABLE_H_
#define SMCSOCK_TOOLS_CLI_TCP_TABLE_H_

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <unordered_map>

namespace smcsock::cli {

struct Endpoint {
  std::array<uint8_t, 16> address{};  // IPv6 or v4-mapped.
  uint16_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

struct TcpSocket {
  Endpoint local;
  Endpoint peer;
};

// By inode.
using TcpTable = std::unordered_map<uint64_t, TcpSocket>;

// Adds the sockets that have a peer and a descriptor.
void ParseTcpTable(const std::string& text, TcpTable& table);
// Those in the network namespace of the process with this folder in /proc.
TcpTable ReadTcpTable(const std::string& directory);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_TCP_TABLE_H_
