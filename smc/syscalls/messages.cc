#include "smc/syscalls/messages.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <span>

#include "base/clock.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/buffers.h"
#include "smc/io/transfer.h"
#include "smc/io/void_on_close.h"
#include "smc/process/descriptors.h"
#include "smc/syscalls/lookup.h"
#include "smc/tcp/served.h"

namespace smcsock::syscalls {
namespace {

Buffers BuffersOf(const msghdr& message) {
  return Buffers(std::span<const iovec>(message.msg_iov, message.msg_iovlen));
}

int64_t WriteMessage(const Call& call, const msghdr* message, KernelCall real) {
  if (message == nullptr ||
      !Buffers::Valid(message->msg_iov, message->msg_iovlen)) {
    return SendByKernel(call, real);
  }
  if (const state::Cause cause = served::FindControlMessage(*message)) {
    return SendByKernel(call, real, cause);
  }
  return Send(call, BuffersOf(*message), real);
}

// Like the kernel, gives as much of the control message as there is room for.
// Returns the room that it used.
size_t PutUnreadHint(const Call& call, msghdr& message) {
  const size_t room =
      message.msg_control != nullptr ? message.msg_controllen : 0;
  const size_t size = std::min(room, CMSG_LEN(sizeof(int)));
  if (size < CMSG_LEN(sizeof(int))) message.msg_flags |= MSG_CTRUNC;
  if (size < sizeof(cmsghdr)) return 0;
  const cmsghdr header{size, IPPROTO_TCP, TCP_CM_INQ};
  const int hint = UnreadHint(call);
  auto* to = static_cast<std::byte*>(message.msg_control);
  if (sys::TryCopy(to, &header, sizeof header) == nullptr ||
      sys::TryCopy(to + sizeof header, &hint, size - sizeof header) ==
          nullptr) {
    return 0;
  }
  return std::min(room, CMSG_SPACE(sizeof(int)));
}

int64_t ReadMessage(const Call& call, msghdr& message, KernelCall real) {
  if (!Buffers::Valid(message.msg_iov, message.msg_iovlen)) {
    return call.HandBackFor(real);
  }
  bool by_kernel = false;
  const int64_t count = Receive(call, BuffersOf(message), [&] {
    by_kernel = true;
    return real();
  });
  if (count >= 0 && !by_kernel) {
    if (message.msg_name != nullptr) message.msg_namelen = 0;
    message.msg_flags = call.flags & MSG_CMSG_CLOEXEC;
    message.msg_controllen =
        call.socket.tcp().reports_unread() ? PutUnreadHint(call, message) : 0;
  }
  return count;
}

// The kernel's part for one message of a batch. A later one must reach the same
// connection as the first.
int64_t CallWithOneOfBatch(int64_t number, const Call& call, msghdr& message,
                           bool is_first) {
  if (is_first) return CallWithMessage(number, call.fd, message, call.flags);
  msghdr copy = message;
  const VoidOnClose guard(call, copy);
  const int64_t count = CallWithMessage(number, call.fd, copy, call.flags);
  message.msg_namelen = copy.msg_namelen;
  message.msg_controllen = copy.msg_controllen;
  message.msg_flags = copy.msg_flags;
  return count;
}

template <typename Visitor>
void ForEachPassedFd(const msghdr* message, Visitor visit) {
  if (message == nullptr || message->msg_control == nullptr ||
      SignalDeferral::Inside()) {
    return;
  }
  auto* header = const_cast<msghdr*>(message);
  const auto* end = static_cast<const unsigned char*>(header->msg_control) +
                    header->msg_controllen;
  for (cmsghdr* c = CMSG_FIRSTHDR(header); c != nullptr;
       c = CMSG_NXTHDR(header, c)) {
    if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS) continue;
    const unsigned char* at = CMSG_DATA(c);
    for (size_t size = CMSG_LEN(sizeof(int));
         size <= c->cmsg_len && at + sizeof(int) <= end;
         size += sizeof(int), at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, at, sizeof fd);
      visit(fd);
    }
  }
}

void AdoptPassedFds(const msghdr* message) {
  ForEachPassedFd(message, [](int fd) { descriptors::OnReceived(fd); });
}

}  // namespace

int64_t SendMsg(int fd, const msghdr* message, int flags, KernelCall real) {
  if (Socket* socket = Find(fd)) {
    return WriteMessage({*socket, fd, flags}, message, real);
  }
  ForEachPassedFd(message, descriptors::BeforePassing);
  return real();
}

int64_t RecvMsg(int fd, msghdr* message, int flags, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket != nullptr && message != nullptr) {
    return ReadMessage({*socket, fd, flags}, *message, real);
  }
  const int64_t count = real();
  if (count >= 0) AdoptPassedFds(message);
  return count;
}

int64_t SendMmsg(int fd, mmsghdr* messages, unsigned count, int flags,
                 KernelCall real) {
  if (messages == nullptr) return real();
  count = std::min<unsigned>(count, IOV_MAX);  // As the kernel does.
  Socket* socket = Find(fd);
  if (socket == nullptr) {
    for (const mmsghdr& message : std::span(messages, count)) {
      ForEachPassedFd(&message.msg_hdr, descriptors::BeforePassing);
    }
    return real();
  }
  const Call call(*socket, fd, flags);
  for (unsigned i = 0; i < count; ++i) {
    msghdr& message = messages[i].msg_hdr;
    const int64_t sent = WriteMessage(call, &message, [&] {
      return CallWithOneOfBatch(SYS_sendmsg, call, message, i == 0);
    });
    if (sent < 0) return i > 0 ? i : sent;
    messages[i].msg_len = sent;
    if (static_cast<size_t>(sent) < BuffersOf(message).remaining()) {
      return i + 1;
    }
  }
  return count;
}

int64_t RecvMmsg(int fd, mmsghdr* messages, unsigned count, int flags,
                 timespec* timeout, KernelCall real) {
  Socket* socket = Find(fd);
  if (socket == nullptr || messages == nullptr) {
    const int64_t received = real();
    for (int i = 0; i < received; ++i) AdoptPassedFds(&messages[i].msg_hdr);
    return received;
  }
  if (timeout != nullptr && !IsValid(*timeout)) return real();
  const Nanos deadline =
      timeout != nullptr ? DeadlineAfter(FromTimespec(*timeout)) : kNever;
  Call call(*socket, fd, flags & ~MSG_WAITFORONE);
  for (unsigned i = 0; i < count; ++i) {
    msghdr& message = messages[i].msg_hdr;
    const int64_t received = ReadMessage(call, message, [&] {
      return CallWithOneOfBatch(SYS_recvmsg, call, message, i == 0);
    });
    if ((flags & MSG_WAITFORONE) != 0) call.flags |= MSG_DONTWAIT;
    if (received == -ECONNRESET && i > 0) call.KeepError(ECONNRESET);
    if (received < 0) return i > 0 ? i : received;
    messages[i].msg_len = received;
    // The kernel, too, looks at the time only after each message.
    if (timeout == nullptr || deadline == kNever) continue;
    const Nanos left = std::max<Nanos>(TimeLeft(deadline), 0);
    *timeout = ToTimespec(left);
    if (left == 0) return i + 1;
  }
  return count;
}

}  // namespace smcsock::syscalls
