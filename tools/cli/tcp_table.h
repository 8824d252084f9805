// The kernel's list of TCP sockets, as in /proc/net/tcp and tcp6.

#ifndef SMCSOCK_TOOLS_CLI_TCP_TABLE_H_
#define SMCSOCK_TOOLS_CLI_TCP_TABLE_H_

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>

namespace smcsock::cli {

struct Endpoint {
  std::array<uint8_t, 16> address{};  // IPv6 or v4-mapped.
  uint16_t port = 0;
};

struct TcpSocket {
  Endpoint local;
  Endpoint peer;
};

// By inode.
using TcpTable = std::unordered_map<uint64_t, TcpSocket>;

// Adds the sockets that have a peer and a descriptor.
void ParseTcpTable(const std::string& text, TcpTable& table);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_TCP_TABLE_H_
