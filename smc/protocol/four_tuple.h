// The addresses of a TCP connection, which name it to both ends.

#ifndef SMCSOCK_SMC_PROTOCOL_FOUR_TUPLE_H_
#define SMCSOCK_SMC_PROTOCOL_FOUR_TUPLE_H_

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace smcsock {

// IPv4 addresses are held v4-mapped, so both kinds of socket agree.
struct Endpoint {
  static std::optional<Endpoint> From(const sockaddr_storage& address);
  // AF_INET for a v4-mapped address. Returns the length.
  socklen_t ToSockaddr(sockaddr_storage& out) const;
  bool IsV4() const;
  // As the kernel takes it: 4 bytes for a v4-mapped address, else 16.
  Bytes AddressBytes() const;
  auto operator<=>(const Endpoint&) const = default;

  std::array<uint8_t, 16> address{};
  uint16_t port = 0;
};

struct FourTuple {
  static constexpr size_t kWireSize = 36;

  // Null unless `fd` is a connected IP socket.
  static std::optional<FourTuple> Of(int fd, bool is_opener);
  // Both take kWireSize bytes.
  static FourTuple Decode(Bytes bytes);
  void Encode(MutableBytes out) const;
  auto operator<=>(const FourTuple&) const = default;

  Endpoint opener;  // The end that called connect.
  Endpoint acceptor;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROTOCOL_FOUR_TUPLE_H_
