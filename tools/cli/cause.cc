#include "tools/cli/cause.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/reason.h"
#include "smc/state/cause.h"

namespace smcsock::cli {
namespace {

using state::Cause;

struct Name {
  int level;
  uint32_t number;
  const char* text;
};

#define SMCSOCK_NAME(level, name) \
  Name { level, name, #name }
// The options that programs use and that end a lease. Others go by number.
constexpr std::array kOptions = {
    SMCSOCK_NAME(SOL_SOCKET, SO_SNDBUF),
    SMCSOCK_NAME(SOL_SOCKET, SO_SNDBUFFORCE),
    SMCSOCK_NAME(SOL_SOCKET, SO_BUF_LOCK),
    SMCSOCK_NAME(SOL_SOCKET, SO_MARK),
    SMCSOCK_NAME(SOL_SOCKET, SO_BINDTODEVICE),
    SMCSOCK_NAME(SOL_SOCKET, SO_BINDTOIFINDEX),
    SMCSOCK_NAME(SOL_SOCKET, SO_DONTROUTE),
    SMCSOCK_NAME(SOL_SOCKET, SO_RCVLOWAT),
    SMCSOCK_NAME(SOL_SOCKET, SO_PEEK_OFF),
    SMCSOCK_NAME(SOL_SOCKET, SO_MAX_PACING_RATE),
    SMCSOCK_NAME(SOL_SOCKET, SO_TIMESTAMP),
    SMCSOCK_NAME(SOL_SOCKET, SO_TIMESTAMP_NEW),
    SMCSOCK_NAME(SOL_SOCKET, SO_TIMESTAMPNS),
    SMCSOCK_NAME(SOL_SOCKET, SO_TIMESTAMPNS_NEW),
    SMCSOCK_NAME(SOL_SOCKET, SO_TIMESTAMPING),
    SMCSOCK_NAME(SOL_SOCKET, SO_TIMESTAMPING_NEW),
    SMCSOCK_NAME(SOL_SOCKET, SO_ATTACH_FILTER),
    SMCSOCK_NAME(SOL_SOCKET, SO_ATTACH_BPF),
    SMCSOCK_NAME(SOL_SOCKET, SO_LOCK_FILTER),
    SMCSOCK_NAME(SOL_SOCKET, SO_PASSCRED),
    SMCSOCK_NAME(SOL_SOCKET, SO_RXQ_OVFL),
    SMCSOCK_NAME(SOL_SOCKET, SO_SELECT_ERR_QUEUE),
    SMCSOCK_NAME(SOL_SOCKET, SO_TXTIME),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_NOTSENT_LOWAT),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_MAXSEG),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_FASTOPEN_CONNECT),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_REPAIR),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_ULP),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_MD5SIG),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_MD5SIG_EXT),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE),
    SMCSOCK_NAME(IPPROTO_TCP, TCP_TX_DELAY),
    SMCSOCK_NAME(IPPROTO_IP, IP_OPTIONS),
    SMCSOCK_NAME(IPPROTO_IP, IP_IPSEC_POLICY),
    SMCSOCK_NAME(IPPROTO_IP, IP_XFRM_POLICY),
    SMCSOCK_NAME(IPPROTO_IP, IP_MINTTL),
    SMCSOCK_NAME(IPPROTO_IPV6, IPV6_ADDRFORM),
    SMCSOCK_NAME(IPPROTO_IPV6, IPV6_IPSEC_POLICY),
    SMCSOCK_NAME(IPPROTO_IPV6, IPV6_XFRM_POLICY),
    SMCSOCK_NAME(IPPROTO_IPV6, IPV6_MINHOPCOUNT),
};
constexpr std::array kFlags = {
    SMCSOCK_NAME(0, MSG_OOB),
    SMCSOCK_NAME(0, MSG_ZEROCOPY),
    SMCSOCK_NAME(0, MSG_FASTOPEN),
};
#undef SMCSOCK_NAME
constexpr std::array kCalls = {
    Name{0, SYS_splice, "splice"},     Name{0, SYS_connect, "connect"},
    Name{0, SYS_preadv2, "preadv2"},   Name{0, SYS_pwritev2, "pwritev2"},
    Name{0, SYS_sendfile, "sendfile"}, Name{0, SYS_epoll_ctl, "epoll_ctl"},
};

std::string NameOr(std::span<const Name> names, Cause cause,
                   std::string otherwise) {
  for (const Name& name : names) {
    if (name.level == cause.level && name.number == cause.number) {
      return name.text;
    }
  }
  return otherwise;
}

}  // namespace

std::string CauseText(const state::Connection& connection) {
  const auto reason = static_cast<Reason>(connection.reason);
  if (reason != Reason::kSocketOption && reason != Reason::kRareCall) return "";
  const Cause cause = Cause::FromWord(connection.cause);
  const std::string hex = absl::StrCat("0x", absl::Hex(cause.number));
  const std::string option = NameOr(
      kOptions, cause, absl::StrCat(cause.number, " of level ", cause.level));
  switch (cause.kind) {
    case Cause::Kind::kSetOption:
      return "setsockopt " + option;
    case Cause::Kind::kGetOption:
      return "getsockopt " + option;
    case Cause::Kind::kIoctl:
      return "ioctl " + hex;
    case Cause::Kind::kFcntl:
      return absl::StrCat("fcntl ", cause.number);
    case Cause::Kind::kSendFlags:
      return "send with " + NameOr(kFlags, cause, "flags " + hex);
    case Cause::Kind::kReceiveFlags:
      return "recv with flags " + hex;
    case Cause::Kind::kControlMessage:
      return "control message " + option;
    case Cause::Kind::kSystemCall:
      return NameOr(kCalls, cause, absl::StrCat("system call ", cause.number));
    case Cause::Kind::kNewSystemCall:
      return "a system call that is newer than smcsock";
    case Cause::Kind::kAsync:
      return "O_ASYNC";
    case Cause::Kind::kNone:
      break;
  }
  return "";
}

}  // namespace smcsock::cli
