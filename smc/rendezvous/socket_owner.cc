#include "smc/rendezvous/socket_owner.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/sys.h"

namespace smcsock {
namespace {

constexpr int64_t kUnknown = -2;
constinit std::atomic<int64_t> ambiguous{kUnknown};
constinit SocketFinder* kept = nullptr;

struct Request {
  nlmsghdr header;
  inet_diag_req_v2 body;
};

struct Reply {
  nlmsghdr header;
  inet_diag_msg body;
};

using Text = std::array<char, 128>;

Text ReadText(const char* path) {
  Text text{};
  const PrivateFd file = PrivateFd::OpenBriefly([path] {
    return sys::Call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  });
  sys::Call(SYS_read, file.get(), text.data(), text.size() - 1);
  return text;
}

void PutAddress(const Endpoint& endpoint, void* out) {
  const Bytes address = endpoint.AddressBytes();
  std::memcpy(out, address.data(), address.size());
}

}  // namespace

SocketFinder::SocketFinder()
    : netlink_(PrivateFd::OpenBriefly([this] {
        return error_ = sys::Call(SYS_socket, AF_NETLINK,
                                  SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
      })) {}

const SocketFinder& SocketFinder::Kept() {
  if (kept == nullptr || !kept->valid()) {
    CloseKept();
    kept = new SocketFinder;
    if (kept->valid()) kept->netlink_.Keep();
  }
  return *kept;
}

void SocketFinder::CloseKept() { delete std::exchange(kept, nullptr); }

void SocketFinder::ResetAfterFork() { kept = nullptr; }

std::optional<SocketOwner> SocketFinder::Find(const Endpoint& self,
                                              const Endpoint& peer) const {
  Request request{};
  request.header = {.nlmsg_len = sizeof request,
                    .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                    .nlmsg_flags = NLM_F_REQUEST};
  // A v4-mapped socket is found as IPv4 too.
  request.body = {
      .sdiag_family = static_cast<uint8_t>(self.IsV4() ? AF_INET : AF_INET6),
      .sdiag_protocol = IPPROTO_TCP,
      .idiag_states = ~0U,
      .id = {.idiag_sport = htons(self.port),
             .idiag_dport = htons(peer.port),
             .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  PutAddress(self, request.body.id.idiag_src);
  PutAddress(peer, request.body.id.idiag_dst);
  Reply reply{};
  sockaddr_nl sender{};
  socklen_t sender_size = sizeof sender;
  // The kernel has answered by the time the request is written. It falls back
  // on a listener, whose peer's port is 0.
  if (sys::Call(SYS_write, netlink_.get(), &request, sizeof request) < 0 ||
      sys::Call(SYS_recvfrom, netlink_.get(), &reply, sizeof reply,
                MSG_DONTWAIT, &sender, &sender_size) != sizeof reply ||
      sender.nl_pid != 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      reply.body.id.idiag_dport != request.body.id.idiag_dport) {
    return std::nullopt;
  }
  return SocketOwner{reply.body.idiag_uid, reply.body.idiag_inode};
}

Reason SocketFinder::ExplainMissing(const Endpoint& self, const Endpoint& peer,
                                    uint64_t inode) const {
  if (!valid()) {
    if (error_ >= 0 || error_ == -EMFILE || error_ == -ENFILE) {
      return Reason::kNoDescriptors;
    }
    return error_ == -EPROTONOSUPPORT ? Reason::kNoSockDiag : Reason::kKernel;
  }
  // A lookup says ENOENT both for a missing socket and for a missing module. A
  // listing tells the two apart.
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const Request request{.header = {.nlmsg_len = sizeof request,
                                     .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                                     .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                          .body = {.sdiag_family = family,
                                   .sdiag_protocol = IPPROTO_TCP,
                                   .idiag_states = ~0U,
                                   .id = {.idiag_sport = htons(self.port),
                                          .idiag_dport = htons(peer.port)}}};
    if (sys::Call(SYS_write, netlink_.get(), &request, sizeof request) < 0) {
      return Reason::kKernel;
    }
    Reply reply{};
    while (sys::Call(SYS_recvfrom, netlink_.get(), &reply, sizeof reply,
                     MSG_DONTWAIT, nullptr, nullptr) > 0) {
      int error = 0;
      if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
        std::memcpy(&error, &reply.body, sizeof error);
      } else if (reply.body.idiag_inode == inode) {
        return Reason::kSocketOption;  // It is bound to a device.
      }
      if (error == -EPERM || error == -EACCES) return Reason::kKernel;
      if (error != 0 && family == AF_INET) return Reason::kNoSockDiag;
    }
  }
  return Reason::kOtherNamespace;
}

void ForgetUidMap() { ambiguous = kUnknown; }

bool IsInThisNamespace(const Endpoint& here, const Endpoint& there) {
  constexpr size_t kFirstV4Byte = 12;
  constexpr uint8_t kLoopbackNet = 127;
  return there.address == here.address ||
         (there.IsV4() && there.address[kFirstV4Byte] == kLoopbackNet) ||
         SocketFinder().Find(there, here).has_value();
}

bool IsAmbiguousUid(uid_t uid) {
  constexpr int64_t kNobodyIs = -1;
  constexpr int64_t kUsualOverflow = 65534;
  if (ambiguous == kUnknown) {
    const Text overflow = ReadText("/proc/sys/kernel/overflowuid");
    // Only a map of every uid has a range this long.
    const bool all_mapped = std::strstr(ReadText("/proc/self/uid_map").data(),
                                        " 4294967295") != nullptr;
    ambiguous = all_mapped ? kNobodyIs
                : overflow[0] != '\0'
                    ? std::strtol(overflow.data(), nullptr, 10)
                    : kUsualOverflow;
  }
  return ambiguous == uid;
}

}  // namespace smcsock
