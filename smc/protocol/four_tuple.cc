#include "smc/protocol/four_tuple.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "base/sys.h"

namespace smcsock {
namespace {

constexpr std::array<uint8_t, 12> kMappedPrefix = {0, 0, 0, 0, 0,    0,
                                                   0, 0, 0, 0, 0xff, 0xff};

std::optional<Endpoint> Ask(int64_t call, int fd) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (sys::Call(call, fd, &address, &size) < 0) return std::nullopt;
  return Endpoint::From(address);
}

}  // namespace

std::optional<Endpoint> Endpoint::From(const sockaddr_storage& address) {
  Endpoint result;
  if (address.ss_family == AF_INET) {
    sockaddr_in v4{};
    std::memcpy(&v4, &address, sizeof v4);
    std::ranges::copy(kMappedPrefix, result.address.begin());
    std::memcpy(&result.address[kMappedPrefix.size()], &v4.sin_addr,
                sizeof v4.sin_addr);
    result.port = ntohs(v4.sin_port);
  } else if (address.ss_family == AF_INET6) {
    sockaddr_in6 v6{};
    std::memcpy(&v6, &address, sizeof v6);
    std::memcpy(result.address.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    result.port = ntohs(v6.sin6_port);
  } else {
    return std::nullopt;
  }
  return result;
}

bool Endpoint::IsV4() const {
  return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(),
                    address.begin());
}

Bytes Endpoint::AddressBytes() const {
  return std::as_bytes(std::span(address))
      .subspan(IsV4() ? kMappedPrefix.size() : 0);
}

socklen_t Endpoint::ToSockaddr(sockaddr_storage& out) const {
  out = {};
  if (IsV4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, &address[kMappedPrefix.size()],
                sizeof v4.sin_addr);
    std::memcpy(&out, &v4, sizeof v4);
    return sizeof v4;
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v6.sin6_addr, address.data(), sizeof v6.sin6_addr);
  std::memcpy(&out, &v6, sizeof v6);
  return sizeof v6;
}

std::optional<FourTuple> FourTuple::Of(int fd, bool is_opener) {
  const std::optional<Endpoint> local = Ask(SYS_getsockname, fd);
  const std::optional<Endpoint> peer = Ask(SYS_getpeername, fd);
  if (!local || !peer) return std::nullopt;
  return is_opener ? FourTuple{*local, *peer} : FourTuple{*peer, *local};
}

FourTuple FourTuple::Decode(Bytes bytes) {
  const auto endpoint = [bytes](size_t at) {
    return Endpoint{GetArray<16>(bytes, at),
                    static_cast<uint16_t>(GetField<2>(bytes, at + 16))};
  };
  return {endpoint(0), endpoint(18)};
}

void FourTuple::Encode(MutableBytes out) const {
  PutArray(out, 0, opener.address);
  PutField<2>(out, 16, opener.port);
  PutArray(out, 18, acceptor.address);
  PutField<2>(out, 34, acceptor.port);
}

}  // namespace smcsock
