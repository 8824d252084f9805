// The calls that move bytes.

#include "smc/syscalls/data.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/glibc.h"
#include "preload/wrap.h"
#include "smc/syscalls/lookup.h"
#include "smc/syscalls/messages.h"
#include "smc/syscalls/splice.h"

namespace smcsock::preload {
namespace {

// Kept out of line, so that a call on a file costs only the lookup.
template <auto kServe, typename Next, typename... Arguments>
[[gnu::noinline]] ssize_t OnSocket(int fd, Arguments... arguments,
                                   Socket& socket, Next next) {
  if (socket.leased() || !glibc::IsSingleThreaded()) CancellationPoint();
  return ToErrno<ssize_t>(kServe(socket, fd, arguments..., [=] {
    return ToCode(next(fd, arguments...));
  }));
}

template <auto kServe, typename Next, typename... Arguments>
[[gnu::always_inline]] inline ssize_t Transfer(Next next, int fd,
                                               Arguments... arguments) {
  Socket* socket = syscalls::Find(fd);
  if (socket == nullptr) return next(fd, arguments...);
  return OnSocket<kServe, Next, Arguments...>(fd, arguments..., *socket, next);
}

[[gnu::always_inline]] inline int64_t SendToAddress(
    Socket& socket, int fd, const void* data, size_t size, int flags,
    const sockaddr* /*to*/, socklen_t /*to_size*/, KernelCall real) {
  return syscalls::SendTo(socket, fd, data, size, flags, real);
}

}  // namespace

SMCSOCK_WRAP(ssize_t, write, (int fd, const void* data, size_t size)) {
  return Transfer<syscalls::Write>(SMCSOCK_LAZY_NEXT(write), fd, data, size);
}
SMCSOCK_ALIAS(__write, write);

SMCSOCK_WRAP(ssize_t, read, (int fd, void* data, size_t size)) {
  return Transfer<syscalls::Read>(SMCSOCK_LAZY_NEXT(read), fd, data, size);
}
SMCSOCK_ALIAS(__read, read);

SMCSOCK_WRAP(ssize_t, send,
             (int fd, const void* data, size_t size, int flags)) {
  return Transfer<syscalls::SendTo>(SMCSOCK_LAZY_NEXT(send), fd, data, size,
                                    flags);
}
SMCSOCK_ALIAS(__send, send);

SMCSOCK_WRAP(ssize_t, recv, (int fd, void* data, size_t size, int flags)) {
  return Transfer<syscalls::Recv>(SMCSOCK_LAZY_NEXT(recv), fd, data, size,
                                  flags);
}

SMCSOCK_WRAP(ssize_t, sendto,
             (int fd, const void* data, size_t size, int flags,
              const sockaddr* to, socklen_t to_size)) {
  return Transfer<SendToAddress>(SMCSOCK_LAZY_NEXT(sendto), fd, data, size,
                                 flags, to, to_size);
}

SMCSOCK_WRAP(ssize_t, recvfrom,
             (int fd, void* data, size_t size, int flags, sockaddr* from,
              socklen_t* from_size)) {
  return Transfer<syscalls::RecvFrom>(SMCSOCK_LAZY_NEXT(recvfrom), fd, data,
                                      size, flags, from, from_size);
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
  return Transfer<syscalls::Writev>(SMCSOCK_LAZY_NEXT(writev), fd, pieces,
                                    count);
}

SMCSOCK_WRAP(ssize_t, readv, (int fd, const iovec* pieces, int count)) {
  return Transfer<syscalls::Readv>(SMCSOCK_LAZY_NEXT(readv), fd, pieces, count);
}

SMCSOCK_WRAP(ssize_t, pwritev2,
             (int fd, const iovec* pieces, int count, off_t offset,
              int flags)) {
  return Transfer<syscalls::Pwritev2>(SMCSOCK_LAZY_NEXT(pwritev2), fd, pieces,
                                      count, offset, flags);
}
SMCSOCK_ALIAS(pwritev64v2, pwritev2);

SMCSOCK_WRAP(ssize_t, preadv2,
             (int fd, const iovec* pieces, int count, off_t offset,
              int flags)) {
  return Transfer<syscalls::Preadv2>(SMCSOCK_LAZY_NEXT(preadv2), fd, pieces,
                                     count, offset, flags);
}
SMCSOCK_ALIAS(preadv64v2, preadv2);

SMCSOCK_WRAP(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  CancellationPoint();
  return ToErrno<ssize_t>(syscalls::SendMsg(
      fd, message, flags, SMCSOCK_REAL(sendmsg, fd, message, flags)));
}

SMCSOCK_WRAP(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  CancellationPoint();
  return ToErrno<ssize_t>(syscalls::RecvMsg(
      fd, message, flags, SMCSOCK_REAL(recvmsg, fd, message, flags)));
}

SMCSOCK_WRAP(int, sendmmsg,
             (int fd, mmsghdr* messages, unsigned count, int flags)) {
  CancellationPoint();
  return ToErrno(
      syscalls::SendMmsg(fd, messages, count, flags,
                         SMCSOCK_REAL(sendmmsg, fd, messages, count, flags)));
}

SMCSOCK_WRAP(int, recvmmsg,
             (int fd, mmsghdr* messages, unsigned count, int flags,
              timespec* timeout)) {
  CancellationPoint();
  return ToErrno(syscalls::RecvMmsg(
      fd, messages, count, flags, timeout,
      SMCSOCK_REAL(recvmmsg, fd, messages, count, flags, timeout)));
}

SMCSOCK_WRAP(ssize_t, sendfile,
             (int to, int from, off_t* offset, size_t size)) {
  return ToErrno<ssize_t>(syscalls::SendFile(
      to, from, offset, size, SMCSOCK_REAL(sendfile, to, from, offset, size)));
}
SMCSOCK_ALIAS(sendfile64, sendfile);

SMCSOCK_WRAP(ssize_t, splice,
             (int from, off_t* from_offset, int to, off_t* to_offset,
              size_t size, unsigned flags)) {
  return ToErrno<ssize_t>(syscalls::Splice(
      from, from_offset, to, to_offset, size, flags,
      SMCSOCK_REAL(splice, from, from_offset, to, to_offset, size, flags)));
}

}  // namespace smcsock::preload
