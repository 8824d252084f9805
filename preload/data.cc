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
#include "smc/process/descriptors.h"

namespace smcsock::preload {
namespace {

// These make a call that rings cannot serve.
template <typename Real>
auto ByKernel(Socket& socket, Real real) {
  const Socket::Hold hold(socket, Reason::kRareCall);
  return real();
}

// What a dead peer has left in the ring can stay there.
template <typename Real>
auto SendByKernel(Socket& socket, Real real) {
  const Socket::Hold hold(socket, Reason::kRareCall, Socket::Need::kEnd);
  return real();
}

template <typename Real>
ssize_t Write(Socket& socket, int fd, const Buffers& buffers, int flags,
              Real real) {
  pthread_testcancel();
  return ToErrno(
      Send(socket, fd, buffers, flags, [&] { return ToCode(real()); }));
}

template <typename Real>
ssize_t Read(Socket& socket, int fd, const Buffers& buffers, int flags,
             Real real) {
  pthread_testcancel();
  return ToErrno(
      Receive(socket, fd, buffers, flags, [&] { return ToCode(real()); }));
}

// Kept out of line, so that a call on a file costs only the lookup.
template <typename Real>
[[gnu::noinline]] ssize_t WriteOne(Socket& socket, int fd, const void* data,
                                   size_t size, int flags, Real real) {
  if (!Buffers::Valid(data, size)) return SendByKernel(socket, real);
  pthread_testcancel();
  if (QuickSend(socket, data, size, flags)) return static_cast<ssize_t>(size);
  return Write(socket, fd, {data, size}, flags, real);
}

template <typename Real>
[[gnu::noinline]] ssize_t ReadOne(Socket& socket, int fd, void* data,
                                  size_t size, int flags, Real real) {
  if (!Buffers::Valid(data, size) && (flags & MSG_TRUNC) == 0)
    return ByKernel(socket, real);
  pthread_testcancel();
  const size_t count = QuickReceive(socket, data, size, flags);
  if (count != 0) return static_cast<ssize_t>(count);
  return Read(socket, fd, {data, size}, flags, real);
}

template <typename Real>
ssize_t WriteVector(Socket& socket, int fd, const iovec* pieces, size_t count,
                    int flags, Real real) {
  if (!Buffers::Valid(pieces, count)) return SendByKernel(socket, real);
  return Write(socket, fd, Buffers(std::span(pieces, count)), flags, real);
}

template <typename Real>
ssize_t ReadVector(Socket& socket, int fd, const iovec* pieces, size_t count,
                   int flags, Real real) {
  if (!Buffers::Valid(pieces, count)) return ByKernel(socket, real);
  const Buffers buffers(std::span(pieces, count));
  // Unlike recvmsg, an empty readv returns at once.
  return buffers.remaining() == 0 ? real()
                                  : Read(socket, fd, buffers, flags, real);
}

Buffers BuffersOf(const msghdr& message) {
  return Buffers(std::span<const iovec>(message.msg_iov, message.msg_iovlen));
}

template <typename Visitor>
void ForEachPassedFd(const msghdr* message, Visitor visit) {
  if (message == nullptr || message->msg_control == nullptr ||
      Section::Inside())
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
                           : WriteVector(*socket, fd, pieces, count, 0, real);
}

SMCSOCK_WRAP(ssize_t, readv, (int fd, const iovec* pieces, int count)) {
  const auto real = [=] { return SMCSOCK_NEXT(readv)(fd, pieces, count); };
  Socket* socket = Find(fd);
  return socket == nullptr ? real()
                           : ReadVector(*socket, fd, pieces, count, 0, real);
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
  return known ? WriteVector(*socket, fd, pieces, count, *known, real)
               : SendByKernel(*socket, real);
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
  return known ? ReadVector(*socket, fd, pieces, count, *known, real)
               : ByKernel(*socket, real);
}
SMCSOCK_ALIAS(preadv64v2, preadv2);

SMCSOCK_WRAP(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  const auto real = [=] { return SMCSOCK_NEXT(sendmsg)(fd, message, flags); };
  Socket* socket = Find(fd);
  if (socket == nullptr) {
    ForEachPassedFd(message, descriptors::BeforePassing);
    return real();
  }
  if (message == nullptr || message->msg_controllen != 0)
    return SendByKernel(*socket, real);
  return WriteVector(*socket, fd, message->msg_iov, message->msg_iovlen, flags,
                     real);
}

SMCSOCK_WRAP(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  bool by_kernel = false;
  const auto real = [&] {
    by_kernel = true;
    return SMCSOCK_NEXT(recvmsg)(fd, message, flags);
  };
  Socket* socket = Find(fd);
  if (socket == nullptr || message == nullptr) {
    const ssize_t count = real();
    if (count >= 0) AdoptPassedFds(message);
    return count;
  }
  if (!Buffers::Valid(message->msg_iov, message->msg_iovlen))
    return ByKernel(*socket, real);
  const ssize_t count = Read(*socket, fd, BuffersOf(*message), flags, real);
  if (count >= 0 && !by_kernel) {
    if (message->msg_name != nullptr) message->msg_namelen = 0;
    message->msg_controllen = 0;
    message->msg_flags = flags & MSG_CMSG_CLOEXEC;
  }
  return count;
}

SMCSOCK_WRAP(int, sendmmsg,
             (int fd, mmsghdr* messages, unsigned count, int flags)) {
  count = std::min<unsigned>(count, IOV_MAX);
  if (Find(fd) == nullptr || messages == nullptr) {
    for (unsigned i = 0; messages != nullptr && i < count; ++i) {
      ForEachPassedFd(&messages[i].msg_hdr, descriptors::BeforePassing);
    }
    return SMCSOCK_NEXT(sendmmsg)(fd, messages, count, flags);
  }
  for (unsigned i = 0; i < count; ++i) {
    const ssize_t sent = Wrap_sendmsg(fd, &messages[i].msg_hdr, flags);
    if (sent < 0) return i > 0 ? static_cast<int>(i) : -1;
    messages[i].msg_len = sent;
    if (static_cast<size_t>(sent) <
        BuffersOf(messages[i].msg_hdr).remaining()) {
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
  if (timeout != nullptr) return ByKernel(*socket, real);
  for (unsigned i = 0; i < count; ++i) {
    const bool hurry = i > 0 && (flags & MSG_WAITFORONE) != 0;
    const ssize_t received =
        Wrap_recvmsg(fd, &messages[i].msg_hdr,
                     (flags & ~MSG_WAITFORONE) | (hurry ? MSG_DONTWAIT : 0));
    if (received < 0 && i > 0 && errno == ECONNRESET) socket->KeepError(errno);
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
  std::optional<Socket::Hold> hold;
  if (Socket* source = Find(from)) hold.emplace(*source, Reason::kRareCall);
  Socket* socket = Find(to);
  if (socket == nullptr) return real();
  return ToErrno(SendFile(*socket, to, from, offset, size,
                          [&] { return ToCode(real()); }));
}
SMCSOCK_ALIAS(sendfile64, sendfile);

SMCSOCK_WRAP(ssize_t, splice,
             (int from, off_t* from_offset, int to, off_t* to_offset,
              size_t size, unsigned flags)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(splice)(from, from_offset, to, to_offset, size, flags);
  };
  // One end is a pipe.
  if (Socket* source = Find(from)) return ByKernel(*source, real);
  Socket* socket = Find(to);
  return socket == nullptr ? real() : SendByKernel(*socket, real);
}

}  // namespace smcsock::preload
