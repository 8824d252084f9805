#include "smc/rendezvous/remote/control_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <span>

#include "base/sys.h"

namespace smcsock::remote {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// When the whole network is out, the channel must last as long as the
// application's connections would, to carry their hand-backs afterwards. By
// default they give up after about 15 minutes.
constexpr int kGiveUpMilliseconds = 15 * 60 * 1000;
// The probes keep a firewall from forgetting the connection, and let IsSilent
// tell when it has.
constexpr int kKeepaliveSeconds = 1;
constexpr uint32_t kSilenceMilliseconds = 3000;
constexpr uint8_t kLeastUnanswered = 2;

// Accepted sockets inherit the options.
PrivateFd BoundSocket(Endpoint local, uint16_t port = 0) {
  local.port = port;
  sockaddr_storage address{};
  const socklen_t size = local.ToSockaddr(address);
  PrivateFd socket = PrivateFd::Open([&] {
    return sys::Call(SYS_socket, address.ss_family, SOCK_STREAM | kFlags, 0);
  });
  const int fd = socket.get();
  // The connections of earlier listeners may still have the port.
  if (port != 0) sys::SetIntOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (!socket || sys::Call(SYS_bind, fd, &address, size) < 0) return {};
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  sys::SetIntOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, kKeepaliveSeconds);
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, kKeepaliveSeconds);
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, kGiveUpMilliseconds);
  return socket;
}

IoResult Transfer(int64_t call, int socket, Bytes bytes, size_t& done) {
  while (done < bytes.size()) {
    const int64_t moved =
        sys::Call(call, socket, &bytes[done], bytes.size() - done,
                  MSG_DONTWAIT | MSG_NOSIGNAL);
    if (moved == -EAGAIN) return IoResult::kWouldBlock;
    if (moved <= 0) return IoResult::kClosed;
    done += moved;
  }
  return IoResult::kDone;
}

Listener ListenAt(Endpoint local, uint16_t port) {
  constexpr int kBacklog = 8;
  PrivateFd socket = BoundSocket(local, port);
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (!socket || sys::Call(SYS_listen, socket.get(), kBacklog) < 0 ||
      sys::Call(SYS_getsockname, socket.get(), &address, &size) < 0) {
    return {};
  }
  return {std::move(socket), Endpoint::From(address).value_or(local).port};
}

// Counts through the ranges, and wraps round.
uint16_t NthPort(const PortList& ports, uint64_t index) {
  for (size_t i = 0;; i = (i + 1) % ports.size) {
    const auto [first, last] = ports.ranges[i];
    if (first + index <= last) return first + index;
    index -= last - first + 1;
  }
}

}  // namespace

Listener Listen(Endpoint local, const PortList& ports) {
  constexpr uint64_t kMostTries = 128;
  if (ports.size == 0) return ListenAt(local, 0);
  uint64_t count = 0;
  for (const auto [first, last] : std::span(ports.ranges).first(ports.size)) {
    count += last - first + 1;
  }
  const uint64_t start = sys::Random64() % count;
  for (uint64_t i = 0; i < std::min(count, kMostTries); ++i) {
    Listener listener = ListenAt(local, NthPort(ports, start + i));
    if (listener.socket) return listener;
  }
  return {};
}

PrivateFd StartConnecting(Endpoint local, const Endpoint& peer) {
  PrivateFd socket = BoundSocket(local);
  if (!socket) return {};
  sockaddr_storage address{};
  const socklen_t size = peer.ToSockaddr(address);
  // A socket that failed at once reports a hang-up, like one that fails later.
  sys::Call(SYS_connect, socket.get(), &address, size);
  return socket;
}

Accepted AcceptFrom(int listener, const Endpoint& peer) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  int64_t result = 0;
  PrivateFd socket = PrivateFd::Open([&] {
    return result = sys::Call(SYS_accept4, listener, &address, &size, kFlags);
  });
  if (result < 0) return {.stuck = result == -EMFILE || result == -ENFILE};
  const std::optional<Endpoint> caller = Endpoint::From(address);
  if (!caller || caller->address != peer.address) return {};
  return {std::move(socket)};
}

bool IsSilent(int socket) {
  const auto info = sys::GetOption<tcp_info>(socket, IPPROTO_TCP, TCP_INFO);
  // Time alone would not do: the probes of a full window are minutes apart.
  return std::max(info.tcpi_probes, info.tcpi_retransmits) >=
             kLeastUnanswered &&
         std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >=
             kSilenceMilliseconds;
}

IoResult ReadRest(int socket, MutableBytes bytes, size_t& done) {
  return Transfer(SYS_recvfrom, socket, bytes, done);
}

IoResult WriteRest(int socket, Bytes bytes, size_t& done) {
  return Transfer(SYS_sendto, socket, bytes, done);
}

}  // namespace smcsock::remote
