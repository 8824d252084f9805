#include "wr/shm/doorbell.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/clock.h"
#include "base/sys.h"
#include "base/woke_peer.h"

namespace smcsock::wr::shm {
namespace {

// The kernel hands out process IDs and negative numbers. Doorbells keep to a
// range between those, so that a peer cannot have us ring another program.
constexpr uint32_t kFirstPort = 1U << 30;
constexpr uint32_t kPortCount = 1U << 30;

int64_t NewSocket() {
  return sys::Call(SYS_socket, AF_NETLINK,
                   SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_USERSOCK);
}

sockaddr_nl AddressOf(uint32_t port) {
  return {.nl_family = AF_NETLINK, .nl_pid = port};
}

// It names the port, since the peer may connect a passed socket elsewhere.
void SendEvent(int fd, uint32_t port) {
  const sockaddr_nl address = AddressOf(port);
  const char event = 0;  // Netlink refuses an empty datagram.
  sys::Call(SYS_sendto, fd, &event, sizeof event, MSG_DONTWAIT, &address,
            sizeof address);
}

// Before Linux 5.14 there is no telling, and the answer is no.
bool IsOfOurNamespace(int fd) {
  const auto cookie = [](int socket) {
    return sys::GetOption<uint64_t>(socket, SOL_SOCKET, SO_NETNS_COOKIE);
  };
  const uint64_t theirs = cookie(fd);
  return theirs != 0 &&
         theirs == cookie(PrivateFd::OpenBriefly(NewSocket).get());
}

}  // namespace

std::optional<PeerDoorbell> PeerDoorbell::From(PrivateFd ringer) {
  const int fd = ringer.get();
  sockaddr_nl address{};
  socklen_t size = sizeof address;
  // A connected socket is bound for good. A send on an unbound one would bind
  // it, under a lock that the peer can hold.
  if (sys::GetIntOption(fd, SOL_SOCKET, SO_DOMAIN) != AF_NETLINK ||
      sys::GetIntOption(fd, SOL_SOCKET, SO_PROTOCOL) != NETLINK_USERSOCK ||
      sys::Call(SYS_getpeername, fd, &address, &size) < 0 ||
      address.nl_pid - kFirstPort >= kPortCount) {
    return std::nullopt;
  }
  IsOfOurNamespace(fd) ? ringer.Reset() : ringer.Keep();
  return PeerDoorbell(address.nl_pid, std::move(ringer));
}

int Doorbell::Open() {
  constexpr int kTries = 4;
  fd_ = PrivateFd::Open(NewSocket);
  if (!fd_) return EMFILE;
  int64_t error = -EADDRINUSE;
  for (int i = 0; i < kTries && error == -EADDRINUSE; ++i) {
    port_ = kFirstPort + sys::Random64() % kPortCount;
    const sockaddr_nl address = AddressOf(port_);
    error = sys::Call(SYS_bind, fd(), &address, sizeof address);
  }
  return static_cast<int>(-error);
}

PrivateFd Doorbell::NewRinger() const {
  PrivateFd ringer = PrivateFd::OpenBriefly(NewSocket);
  const sockaddr_nl address = AddressOf(port_);
  if (sys::Call(SYS_connect, ringer.get(), &address, sizeof address) < 0) {
    return {};
  }
  return ringer;
}

void Doorbell::RingSelf() const { SendEvent(fd(), port_); }

void Doorbell::Ring(const PeerDoorbell& peer) const {
  woke_peer = true;
  SendEvent(peer.ringer_ ? peer.ringer_.get() : fd(), peer.port_);
}

bool Doorbell::Silence() const {
  constexpr int kBatch = 4;
  // Whoever keeps ringing must not keep us here.
  constexpr Nanos kLongest = 5 * kMillisecond;
  std::array<mmsghdr, kBatch> messages{};
  bool rung = false;
  for (const Nanos end = Now() + kLongest;;) {
    const int64_t taken = sys::Call(SYS_recvmmsg, fd(), messages.data(), kBatch,
                                    MSG_DONTWAIT, nullptr);
    rung |= taken > 0;
    if (taken < kBatch || Now() >= end) break;
  }
  return rung;
}

}  // namespace smcsock::wr::shm
