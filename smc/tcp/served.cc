#include "smc/tcp/served.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/sys.h"

namespace smcsock::served {
namespace {

enum class Kind : uint8_t {
  kServed,
  kShapesReads,
  kShapesLease,     // The ring's size or the route depends on it.
  kKernelOnly,      // It reads back as 0 unless it is in use.
  kRewritesStream,  // The same, and it changes what the kernel's bytes mean.
};
using enum Kind;
using state::Cause;

struct Option {
  int level, name;
  Kind kind;
};

constexpr auto kOptions = std::to_array<Option>({
    // The lease obeys these.
    {SOL_SOCKET, SO_RCVTIMEO_OLD, kServed},
    {SOL_SOCKET, SO_RCVTIMEO_NEW, kServed},
    {SOL_SOCKET, SO_SNDTIMEO_OLD, kServed},
    {SOL_SOCKET, SO_SNDTIMEO_NEW, kServed},
    {SOL_SOCKET, SO_KEEPALIVE, kServed},
    {SOL_SOCKET, SO_ERROR, kServed},
    {IPPROTO_TCP, TCP_CORK, kServed},
    {IPPROTO_TCP, TCP_NODELAY, kServed},
    {IPPROTO_TCP, TCP_KEEPIDLE, kServed},
    {IPPROTO_TCP, TCP_KEEPINTVL, kServed},
    {IPPROTO_TCP, TCP_KEEPCNT, kServed},
    // These concern only the handshake, the close, or the way that packets go.
    {SOL_SOCKET, SO_REUSEADDR, kServed},
    {SOL_SOCKET, SO_REUSEPORT, kServed},
    {SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, kServed},
    {SOL_SOCKET, SO_ATTACH_REUSEPORT_EBPF, kServed},
    {SOL_SOCKET, SO_LINGER, kServed},
    {SOL_SOCKET, SO_RCVBUF, kServed},
    {SOL_SOCKET, SO_RCVBUFFORCE, kServed},
    {SOL_SOCKET, SO_OOBINLINE, kServed},
    {SOL_SOCKET, SO_PRIORITY, kServed},
    {SOL_SOCKET, SO_ZEROCOPY, kServed},  // It only allows MSG_ZEROCOPY.
    {SOL_SOCKET, SO_BROADCAST, kServed},
    {SOL_SOCKET, SO_DEBUG, kServed},
    {SOL_SOCKET, SO_INCOMING_CPU, kServed},
    {SOL_SOCKET, SO_BUSY_POLL, kServed},
    {SOL_SOCKET, SO_PREFER_BUSY_POLL, kServed},
    {SOL_SOCKET, SO_BUSY_POLL_BUDGET, kServed},
    {IPPROTO_TCP, TCP_QUICKACK, kServed},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT, kServed},
    {IPPROTO_TCP, TCP_FASTOPEN, kServed},
    {IPPROTO_TCP, TCP_FASTOPEN_KEY, kServed},
    {IPPROTO_TCP, TCP_SYNCNT, kServed},
    {IPPROTO_TCP, TCP_SAVE_SYN, kServed},
    {IPPROTO_TCP, TCP_SAVED_SYN, kServed},
    {IPPROTO_TCP, TCP_LINGER2, kServed},
    {IPPROTO_TCP, TCP_CONGESTION, kServed},
    {IPPROTO_TCP, TCP_USER_TIMEOUT, kServed},
    {IPPROTO_TCP, TCP_WINDOW_CLAMP, kServed},
    {IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, kServed},
    {IPPROTO_IP, IP_TOS, kServed},
    {IPPROTO_IP, IP_TTL, kServed},
    {IPPROTO_IP, IP_MTU_DISCOVER, kServed},
    {IPPROTO_IP, IP_FREEBIND, kServed},
    {IPPROTO_IP, IP_TRANSPARENT, kServed},
    {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, kServed},
    {IPPROTO_IP, IP_RECVERR, kServed},
    {IPPROTO_IP, IP_PKTINFO, kServed},
    {IPPROTO_IPV6, IPV6_V6ONLY, kServed},
    {IPPROTO_IPV6, IPV6_TCLASS, kServed},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS, kServed},
    {IPPROTO_IPV6, IPV6_MULTICAST_HOPS, kServed},
    {IPPROTO_IPV6, IPV6_MULTICAST_ALL, kServed},
    {IPPROTO_IPV6, IPV6_MTU_DISCOVER, kServed},
    {IPPROTO_IPV6, IPV6_FREEBIND, kServed},
    {IPPROTO_IPV6, IPV6_TRANSPARENT, kServed},
    {IPPROTO_IPV6, IPV6_RECVERR, kServed},
    {IPPROTO_IPV6, IPV6_RECVPKTINFO, kServed},
    {IPPROTO_IP, IP_MULTICAST_ALL, kServed},
    // TCP gives no control message for these. Erlang sets them on every socket.
    {IPPROTO_IP, IP_RECVTOS, kServed},
    {IPPROTO_IP, IP_RECVTTL, kServed},
    {IPPROTO_IPV6, IPV6_RECVTCLASS, kServed},
    {IPPROTO_IPV6, IPV6_RECVHOPLIMIT, kServed},
    // These can only be read.
    {SOL_SOCKET, SO_TYPE, kServed},
    {SOL_SOCKET, SO_DOMAIN, kServed},
    {SOL_SOCKET, SO_PROTOCOL, kServed},
    {SOL_SOCKET, SO_ACCEPTCONN, kServed},
    {SOL_SOCKET, SO_SNDLOWAT, kServed},
    {SOL_SOCKET, SO_PEERCRED, kServed},
    {SOL_SOCKET, SO_PEERSEC, kServed},
    {SOL_SOCKET, SO_PEERNAME, kServed},
    {SOL_SOCKET, SO_COOKIE, kServed},
    {SOL_SOCKET, SO_NETNS_COOKIE, kServed},
    {SOL_SOCKET, SO_MEMINFO, kServed},
    {SOL_SOCKET, SO_INCOMING_NAPI_ID, kServed},
    {IPPROTO_TCP, TCP_INFO, kServed},
    {IPPROTO_TCP, TCP_CC_INFO, kServed},
    {IPPROTO_IP, IP_MTU, kServed},
    {IPPROTO_IPV6, IPV6_MTU, kServed},
    {IPPROTO_IPV6, IPV6_PATHMTU, kServed},

    {SOL_SOCKET, SO_SNDBUF, kShapesLease},
    {SOL_SOCKET, SO_SNDBUFFORCE, kShapesLease},
    {SOL_SOCKET, SO_BUF_LOCK, kShapesLease},
    {SOL_SOCKET, SO_MARK, kShapesLease},
    {SOL_SOCKET, SO_BINDTODEVICE, kShapesLease},
    {SOL_SOCKET, SO_BINDTOIFINDEX, kShapesLease},
    {SOL_SOCKET, SO_DONTROUTE, kShapesLease},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT, kShapesLease},
    {IPPROTO_TCP, TCP_MAXSEG, kShapesLease},
    {IPPROTO_IP, IP_OPTIONS, kShapesLease},
    // FindKernelOption knows which values of these three a ring serves.
    {SOL_SOCKET, SO_MAX_PACING_RATE, kShapesLease},
    {SOL_SOCKET, SO_RCVLOWAT, kShapesReads},
    {SOL_SOCKET, SO_PEEK_OFF, kShapesReads},

    {IPPROTO_TCP, TCP_INQ, kShapesReads},

    {SOL_SOCKET, SO_TIMESTAMP_OLD, kKernelOnly},
    {SOL_SOCKET, SO_TIMESTAMP_NEW, kKernelOnly},
    {SOL_SOCKET, SO_TIMESTAMPNS_OLD, kKernelOnly},
    {SOL_SOCKET, SO_TIMESTAMPNS_NEW, kKernelOnly},
    {SOL_SOCKET, SO_TIMESTAMPING_OLD, kKernelOnly},
    {SOL_SOCKET, SO_TIMESTAMPING_NEW, kKernelOnly},
    {IPPROTO_TCP, TCP_FASTOPEN_CONNECT, kKernelOnly},
    {IPPROTO_TCP, TCP_REPAIR, kRewritesStream},
    {IPPROTO_TCP, TCP_ULP, kRewritesStream},
});

constexpr auto kIoctls = std::to_array<uint32_t>({
    FIONBIO,
    FIOASYNC,
    FIONREAD,
    SIOCOUTQ,
    SIOCOUTQNSD,
    SIOCATMARK,
    FIOCLEX,
    FIONCLEX,
    FIOSETOWN,
    FIOGETOWN,
    SIOCSPGRP,
    SIOCGPGRP,
    // Programs ask these of any descriptor, and a socket refuses them.
    TCGETS,
    TIOCGWINSZ,
});
// These are about the host's interfaces, and any socket will do for them.
constexpr uint32_t kFirstInterfaceIoctl = SIOCADDRT;
constexpr uint32_t kLastInterfaceIoctl = SIOCDEVPRIVATE;

constexpr auto kFcntls = std::to_array<int>({
    F_DUPFD,
    F_DUPFD_CLOEXEC,
    F_GETFD,
    F_SETFD,
    F_GETFL,
    F_SETFL,
    F_GETOWN,
    F_SETOWN,
    F_GETOWN_EX,
    F_SETOWN_EX,
    F_GETSIG,
    F_SETSIG,
    F_GETLK,
    F_SETLK,
    F_SETLKW,
    F_OFD_GETLK,
    F_OFD_SETLK,
    F_OFD_SETLKW,
});

// Servers give these to UDP and TCP alike, and TCP ignores them.
constexpr auto kControlMessages = std::to_array<std::array<int, 2>>({
    {IPPROTO_IP, IP_PKTINFO},
    {IPPROTO_IP, IP_TOS},
    {IPPROTO_IP, IP_TTL},
    {IPPROTO_IPV6, IPV6_PKTINFO},
    {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_IPV6, IPV6_HOPLIMIT},
});
// The kernel refuses a buffer beyond net.core.optmem_max, which is more.
constexpr size_t kMostControlBytes = 1024;

// It is file_setattr, on every processor. Numbers are only ever appended.
constexpr int64_t kLastKnownSystemCall = 469;

const Option* Find(int level, int name) {
  const auto* found = std::ranges::find_if(kOptions, [=](const Option& option) {
    return option.level == level && option.name == name;
  });
  return found != kOptions.end() ? found : nullptr;
}

}  // namespace

Use OfSetting(int level, int name) {
  const Option* option = Find(level, name);
  if (option == nullptr) return Use::kUnknown;
  if (option->kind == kServed) return Use::kServed;
  if (option->kind == kShapesReads) return Use::kShapesReads;
  return option->kind == kRewritesStream ? Use::kEveryByte : Use::kNewLease;
}

Use OfGetting(int level, int name) {
  // It reads the stream.
  if (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE)
    return Use::kEveryByte;
  return Find(level, name) != nullptr ? Use::kServed : Use::kUnknown;
}

bool HasIoctl(uint32_t command) {
  return std::ranges::count(kIoctls, command) != 0 ||
         (command >= kFirstInterfaceIoctl && command <= kLastInterfaceIoctl);
}

bool HasFcntl(int command) { return std::ranges::count(kFcntls, command) != 0; }

bool KnowsSystemCall(int64_t number) {
  return number >= 0 && number <= kLastKnownSystemCall;
}

Cause FindControlMessage(const msghdr& message) {
  const auto* bytes = static_cast<const char*>(message.msg_control);
  const size_t size = message.msg_controllen;
  for (size_t at = 0; at < size;) {
    cmsghdr header{};
    if (bytes != nullptr && size - at >= sizeof header) {
      std::memcpy(&header, bytes + at, sizeof header);
    }
    const std::array kind = {header.cmsg_level, header.cmsg_type};
    if (size > kMostControlBytes || header.cmsg_len < sizeof header ||
        header.cmsg_len > size - at ||
        std::ranges::count(kControlMessages, kind) == 0) {
      return Cause::Of(Cause::Kind::kControlMessage, kind[1], kind[0]);
    }
    at += CMSG_ALIGN(header.cmsg_len);
  }
  return {};
}

Cause FindKernelOption(int fd) {
  const auto cause = [](int name, int level = SOL_SOCKET) {
    return Cause::Of(Cause::Kind::kSetOption, name, level);
  };
  const auto get = [fd](int name) {
    return sys::GetIntOption(fd, SOL_SOCKET, name);
  };
  for (const auto& [level, name, kind] : kOptions) {
    if (kind >= kKernelOnly && sys::GetOption<int>(fd, level, name) != 0) {
      return cause(name, level);
    }
  }
  if (get(SO_RCVLOWAT) > kMostLowWater) return cause(SO_RCVLOWAT);
  if (get(SO_PEEK_OFF) >= 0) return cause(SO_PEEK_OFF);
  if (get(SO_MAX_PACING_RATE) != -1) return cause(SO_MAX_PACING_RATE);
  if ((sys::Call(SYS_fcntl, fd, F_GETFL) & O_ASYNC) != 0) {
    return {Cause::Kind::kAsync};
  }
  return {};
}

}  // namespace smcsock::served
