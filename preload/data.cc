// The calls that move bytes.

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <optional>

#include "preload/wrap.h"
#include "smc/io/quick.h"
#include "smc/io/transfer.h"
#include "smc/io/void_on_close.h"
#include "smc/process/descriptors.h"

namespace smcsock::preload {
namespace {

template <typename Real>
ssize_t WriteByKernel(const Call& call, Real real) {
  return ToErrno(SendByKernel(call, [&] { return ToCode(real()); }));
}

template <typename Real>
ssize_t Write(const Call& call, const Buffers& buffers, Real real) {
  pthread_testcancel();
  return ToErrno(Send(call, buffers, [&] { return ToCode(real()); }));
}

template <typename Real>
ssize_t Read(const Call& call, const Buffers& buffers, Real real) {
  pthread_testcancel();
  return ToErrno(Receive(call, buffers, [&] { return ToCode(real()); }));
}

// Kept out of line, so that a call on a file costs only the lookup.
template <typename Real>
[[gnu::noinline]] ssize_t WriteOne(Socket& socket, int fd, const void* data,
                                   size_t size, int flags, Real real) {
  if (!Buffers::Valid(data, size))
    return WriteByKernel({socket, fd, flags}, real);
  pthread_testcancel();
  if (QuickSend(socket, fd, data, size, flags))
    return static_cast<ssize_t>(size);
  return Write({socket, fd, flags}, {data, size}, real);
}

template <typename Real>
[[gnu::noinline]] ssize_t ReadOne(Socket& socket, int fd, void* data,
                                  size_t size, int flags, Real real) {
  if (!Buffers::Valid(data, size) && (flags & MSG_TRUNC) == 0)
    return ByKernel({socket, fd, flags}, real);
  pthread_testcancel();
  const size_t count = QuickReceive(socket, fd, data, size, flags);
  if (count != 0) return static_cast<ssize_t>(count);
  return Read({socket, fd, flags}, {data, size}, real);
}

template <typename Real>
ssize_t WriteVector(const Call& call, const iovec* pieces, size_t count,
                    Real real) {
  if (!Buffers::Valid(pieces, count)) return WriteByKernel(call, real);
  return Write(call, Buffers(std::span(pieces, count)), real);
}

template <typename Real>
ssize_t ReadVector(const Call& call, const iovec* pieces, size_t count,
                   Real real) {
  if (!Buffers::Valid(pieces, count)) return ByKernel(call, real);
  const Buffers buffers(std::span(pieces, count));
  // Unlike recvmsg, an empty readv returns at once.
  return buffers.remaining() == 0 ? real() : Read(call, buffers, real);
}

Buffers BuffersOf(const msghdr& message) {
  return Buffers(std::span<const iovec>(message.msg_iov, message.msg_iovlen));
}

template <typename Real>
ssize_t WriteMessage(const Call& call, const msghdr* message, Real real) {
  if (message == nullptr || message->msg_controllen != 0)
    return WriteByKernel(call, real);
  return WriteVector(call, message->msg_iov, message->msg_iovlen, real);
}

template <typename Real>
ssize_t ReadMessage(const Call& call, msghdr& message, Real real) {
  if (!Buffers::Valid(message.msg_iov, message.msg_iovlen))
    return ByKernel(call, real);
  bool by_kernel = false;
  const ssize_t count = Read(call, BuffersOf(message), [&] {
    by_kernel = true;
    return real();
  });
  if (count >= 0 && !by_kernel) {
    if (message.msg_name != nullptr) message.msg_namelen = 0;
    message.msg_controllen = 0;
    message.msg_flags = call.flags & MSG_CMSG_CLOEXEC;
  }
  return count;
}

// The kernel's part for a later message of sendmmsg or recvmmsg, which must
// reach the same connection as the first.
template <typename Real>
ssize_t PassLaterMessage(const Call& call, msghdr& message, Real real) {
  msghdr copy = message;
  const VoidOnClose guard(call, copy);
  const ssize_t count = real(call.fd, &copy, call.flags);
  message.msg_namelen = copy.msg_namelen;
  message.msg_controllen = copy.msg_controllen;
  message.msg_flags = copy.msg_flags;
  return count;
}

template <typename Visitor>
void ForEachPassedFd(const msghdr* message, Visitor visit) {
  if (message == nullptr || message->msg_control == nullptr ||
      SignalDeferral::Inside())
    return;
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

// RWF_NOWAIT is the only flag of preadv2 and pwritev2 that we know.
std::optional<int> MessageFlags(int flags) {
  if ((flags & ~RWF_NOWAIT) != 0) return std::nullopt;
  return flags != 0 ? MSG_DONTWAIT : 0;
}

}  // namespace

SMCSOCK_WRAP(ssize_t, write, (int fd, const void* data, size_t size)) {
  const auto real = [=] { return SMCSOCK_NEXT(write)(fd, data, size); };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : WriteOne(*socket, fd, data, size, 0, real);
}
SMCSOCK_ALIAS(__write, write);

SMCSOCK_WRAP(ssize_t, read, (int fd, void* data, size_t size)) {
  const auto real = [=] { return SMCSOCK_NEXT(read)(fd, data, size); };
  Socket* socket = Find(fd);
  return socket == nullptr || size == 0
             ? real()
             : ReadOne(*socket, fd, data, size, 0, real);
}
SMCSOCK_ALIAS(__read, read);

SMCSOCK_WRAP(ssize_t, send,
             (int fd, const void* data, size_t size, int flags)) {
  const auto real = [=] { return SMCSOCK_NEXT(send)(fd, data, size, flags); };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : WriteOne(*socket, fd, data, size, flags, real);
}
SMCSOCK_ALIAS(__send, send);

SMCSOCK_WRAP(ssize_t, recv, (int fd, void* data, size_t size, int flags)) {
  const auto real = [=] { return SMCSOCK_NEXT(recv)(fd, data, size, flags); };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : ReadOne(*socket, fd, data, size, flags, real);
}

// A connected TCP socket ignores the address, and reports none.
SMCSOCK_WRAP(ssize_t, sendto,
             (int fd, const void* data, size_t size, int flags,
              const sockaddr* to, socklen_t to_size)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(sendto)(fd, data, size, flags, to, to_size);
  };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : WriteOne(*socket, fd, data, size, flags, real);
}

SMCSOCK_WRAP(ssize_t, recvfrom,
             (int fd, void* data, size_t size, int flags, sockaddr* from,
              socklen_t* from_size)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(recvfrom)(fd, data, size, flags, from, from_size);
  };
  Socket* socket = Find(fd);
  if (socket == nullptr || (flags & MSG_ERRQUEUE) != 0) return real();
  const ssize_t count = ReadOne(*socket, fd, data, size, flags, real);
  if (count >= 0 && from != nullptr && from_size != nullptr) *from_size = 0;
  return count;
}

SMCSOCK_WRAP(ssize_t, __read_chk,
             (int fd, void* data, size_t size, size_t room)) {
  if (size > room) __chk_fail();
  return Wrap_read(fd, data, size);
}

SMCSOCK_WRAP(ssize_t, __recv_chk,
             (int fd, void* data, size_t size, size_t room, int flags)) {
  if (size > room) __chk_fail();
  return Wrap_recv(fd, data, size, flags);
}

SMCSOCK_WRAP(ssize_t, __recvfrom_chk,
             (int fd, void* data, size_t size, size_t room, int flags,
              sockaddr* from, socklen_t* from_size)) {
  if (size > room) __chk_fail();
  return Wrap_recvfrom(fd, data, size, flags, from, from_size);
}

SMCSOCK_WRAP(ssize_t, writev, (int fd, const iovec* pieces, int count)) {
  const auto real = [=] { return SMCSOCK_NEXT(writev)(fd, pieces, count); };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : WriteVector({*socket, fd, 0}, pieces, count, real);
}

SMCSOCK_WRAP(ssize_t, readv, (int fd, const iovec* pieces, int count)) {
  const auto real = [=] { return SMCSOCK_NEXT(readv)(fd, pieces, count); };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : ReadVector({*socket, fd, 0}, pieces, count, real);
}

// On a socket, any offset but -1 is an error.
SMCSOCK_WRAP(ssize_t, pwritev2,
             (int fd, const iovec* pieces, int count, off_t offset,
              int flags)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(pwritev2)(fd, pieces, count, offset, flags);
  };
  Socket* socket = Find(fd);
  if (socket == nullptr || offset != -1) return real();
  const std::optional<int> known = MessageFlags(flags);
  return known ? WriteVector({*socket, fd, *known}, pieces, count, real)
               : WriteByKernel({*socket, fd, 0}, real);
}
SMCSOCK_ALIAS(pwritev64v2, pwritev2);

SMCSOCK_WRAP(ssize_t, preadv2,
             (int fd, const iovec* pieces, int count, off_t offset,
              int flags)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(preadv2)(fd, pieces, count, offset, flags);
  };
  Socket* socket = Find(fd);
  if (socket == nullptr || offset != -1) return real();
  const std::optional<int> known = MessageFlags(flags);
  return known ? ReadVector({*socket, fd, *known}, pieces, count, real)
               : ByKernel({*socket, fd, 0}, real);
}
SMCSOCK_ALIAS(preadv64v2, preadv2);

SMCSOCK_WRAP(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  const auto real = [=] { return SMCSOCK_NEXT(sendmsg)(fd, message, flags); };
  Socket* socket = Find(fd);
  if (socket == nullptr) {
    ForEachPassedFd(message, descriptors::BeforePassing);
    return real();
  }
  return WriteMessage({*socket, fd, flags}, message, real);
}

SMCSOCK_WRAP(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  const auto real = [=] { return SMCSOCK_NEXT(recvmsg)(fd, message, flags); };
  Socket* socket = Find(fd);
  if (socket == nullptr || message == nullptr) {
    const ssize_t count = real();
    if (count >= 0) AdoptPassedFds(message);
    return count;
  }
  return ReadMessage({*socket, fd, flags}, *message, real);
}

SMCSOCK_WRAP(int, sendmmsg,
             (int fd, mmsghdr* messages, unsigned count, int flags)) {
  count = std::min<unsigned>(count, IOV_MAX);
  Socket* socket = Find(fd);
  if (socket == nullptr || messages == nullptr) {
    for (unsigned i = 0; messages != nullptr && i < count; ++i) {
      ForEachPassedFd(&messages[i].msg_hdr, descriptors::BeforePassing);
    }
    return SMCSOCK_NEXT(sendmmsg)(fd, messages, count, flags);
  }
  const Call call(*socket, fd, flags);
  for (unsigned i = 0; i < count; ++i) {
    msghdr& message = messages[i].msg_hdr;
    const ssize_t sent = i == 0 ? Wrap_sendmsg(fd, &message, flags)
                                : WriteMessage(call, &message, [&] {
                                    return PassLaterMessage(
                                        call, message, SMCSOCK_NEXT(sendmsg));
                                  });
    if (sent < 0) return i > 0 ? static_cast<int>(i) : -1;
    messages[i].msg_len = sent;
    if (static_cast<size_t>(sent) < BuffersOf(message).remaining()) {
      return static_cast<int>(i + 1);
    }
  }
  return static_cast<int>(count);
}

SMCSOCK_WRAP(int, recvmmsg,
             (int fd, mmsghdr* messages, unsigned count, int flags,
              timespec* timeout)) {
  const auto real = [&] {
    return SMCSOCK_NEXT(recvmmsg)(fd, messages, count, flags, timeout);
  };
  Socket* socket = Find(fd);
  if (socket == nullptr || messages == nullptr) {
    const int received = real();
    for (int i = 0; i < received; ++i) AdoptPassedFds(&messages[i].msg_hdr);
    return received;
  }
  if (timeout != nullptr) return ByKernel({*socket, fd, flags}, real);
  Call call(*socket, fd, flags & ~MSG_WAITFORONE);
  for (unsigned i = 0; i < count; ++i) {
    msghdr& message = messages[i].msg_hdr;
    const ssize_t received =
        i == 0
            ? Wrap_recvmsg(fd, &message, call.flags)
            : ReadMessage(call, message, [&] {
                return PassLaterMessage(call, message, SMCSOCK_NEXT(recvmsg));
              });
    if ((flags & MSG_WAITFORONE) != 0) call.flags |= MSG_DONTWAIT;
    if (received < 0 && i > 0 && errno == ECONNRESET) call.KeepError(errno);
    if (received < 0) return i > 0 ? static_cast<int>(i) : -1;
    messages[i].msg_len = received;
  }
  return static_cast<int>(count);
}

SMCSOCK_WRAP(ssize_t, sendfile,
             (int to, int from, off_t* offset, size_t size)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(sendfile)(to, from, offset, size);
  };
  const auto send = [&]() -> ssize_t {
    Socket* socket = Find(to);
    if (socket == nullptr) return real();
    return ToErrno(SendFile({*socket, to, 0}, from, offset, size,
                            [&] { return ToCode(real()); }));
  };
  Socket* source = Find(from);
  return source == nullptr ? send() : ByKernel({*source, from, 0}, send);
}
SMCSOCK_ALIAS(sendfile64, sendfile);

SMCSOCK_WRAP(ssize_t, splice,
             (int from, off_t* from_offset, int to, off_t* to_offset,
              size_t size, unsigned flags)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(splice)(from, from_offset, to, to_offset, size, flags);
  };
  // One end is a pipe.
  if (Socket* source = Find(from)) return ByKernel({*source, from, 0}, real);
  Socket* socket = Find(to);
  return socket == nullptr ? real() : WriteByKernel({*socket, to, 0}, real);
}

}  // namespace smcsock::preload
