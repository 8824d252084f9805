#include "tools/cli/tcp_table.h"

#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

// The kernel prints each 32 bits of an address as a number in host order.
bool ParseEndpoint(absl::string_view text, Endpoint& out) {
  constexpr size_t kDigits = 8;
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, ':');
  const size_t words = parts.first.size() / kDigits;
  uint32_t port = 0;
  if ((words != 1 && words != 4) || !absl::SimpleHexAtoi(parts.second, &port)) {
    return false;
  }
  out.port = port;
  out.address[10] = out.address[11] = 0xff;  // Stays only for IPv4.
  for (size_t i = 0; i < words; ++i) {
    uint32_t word = 0;
    if (!absl::SimpleHexAtoi(parts.first.substr(i * kDigits, kDigits), &word)) {
      return false;
    }
    std::memcpy(&out.address[(4 - words + i) * sizeof word], &word,
                sizeof word);
  }
  return true;
}

}  // namespace

void ParseTcpTable(const std::string& text, TcpTable& table) {
  enum Column { kLocal = 1, kPeer = 2, kInode = 9 };
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> fields =
        absl::StrSplit(line, ' ', absl::SkipEmpty());
    TcpSocket socket;
    uint64_t inode = 0;
    if (fields.size() > kInode && absl::SimpleAtoi(fields[kInode], &inode) &&
        inode != 0 && ParseEndpoint(fields[kLocal], socket.local) &&
        ParseEndpoint(fields[kPeer], socket.peer) && socket.peer.port != 0) {
      table[inode] = socket;
    }
  }
}

TcpTable ReadTcpTable(const std::string& directory) {
  TcpTable table;
  ParseTcpTable(ReadFile(directory + "/net/tcp"), table);
  ParseTcpTable(ReadFile(directory + "/net/tcp6"), table);
  return table;
}

}  // namespace smcsock::cli
