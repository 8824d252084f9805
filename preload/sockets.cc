// The calls that make, connect, configure and shut down sockets.

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstdarg>
#include <cstring>
#include <optional>

#include "base/private_fd.h"
#include "preload/wrap.h"
#include "smc/io/transfer.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/tcp/tcp.h"

namespace smcsock::preload {
namespace {

// The application has first call on descriptors.
template <typename Real>
int OpenDescriptor(Real real) {
  const int fd = real();
  if (fd >= 0 || errno != EMFILE || SignalDeferral::Inside()) return fd;
  if (process::ReleaseDescriptors()) return real();
  errno = EMFILE;
  return fd;
}

template <typename Real>
int Accept(int listener, Real real) {
  const int fd = OpenDescriptor(real);
  if (fd >= 0 && !SignalDeferral::Inside()) {
    const KeepErrno keep;
    descriptors::OnAccept(listener, fd);
  }
  return fd;
}

// For a call that may change whether, or how long, the socket blocks. That is
// shared with other processes, so an owner among them must hand back.
template <typename Real>
int ChangeBlocking(Socket& socket, bool asynchronous, Real real) {
  std::optional<Socket::Hold> hold;
  if (asynchronous) hold.emplace(socket, Reason::kSocketOption);
  socket.Claim();
  const int result = real();
  socket.RefreshBlocking();
  return result;
}

// The kernel takes these at any alignment, so programs pass them so.
int LoadInt(const void* from) {
  int value = 0;
  std::memcpy(&value, from, sizeof value);
  return value;
}
void StoreInt(void* to, int value) { std::memcpy(to, &value, sizeof value); }

bool IsTimeout(int level, int name) {
  return level == SOL_SOCKET &&
         (name == SO_RCVTIMEO_OLD || name == SO_RCVTIMEO_NEW ||
          name == SO_SNDTIMEO_OLD || name == SO_SNDTIMEO_NEW);
}

}  // namespace

SMCSOCK_WRAP(int, socket, (int domain, int type, int protocol)) {
  const int fd = OpenDescriptor(
      [=] { return SMCSOCK_NEXT(socket)(domain, type, protocol); });
  if (fd >= 0 && (domain == AF_INET || domain == AF_INET6) &&
      (type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_STREAM &&
      (protocol == 0 || protocol == IPPROTO_TCP) && !SignalDeferral::Inside()) {
    const KeepErrno keep;
    descriptors::OnSocket(fd);
  }
  return fd;
}

SMCSOCK_WRAP(int, connect, (int fd, const sockaddr* address, socklen_t size)) {
  Socket* socket = Find(fd);
  // After a disconnect it may become another connection, with other offsets.
  if (socket != nullptr && socket->connected() && address != nullptr &&
      size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC) {
    socket->Pin(Reason::kRareCall, /*everywhere=*/true);
  }
  const int result = SMCSOCK_NEXT(connect)(fd, address, size);
  if (socket != nullptr &&
      (result == 0 || errno == EINPROGRESS || errno == EINTR)) {
    const KeepErrno keep;
    descriptors::OnConnected(*socket, Socket::Role::kOpener);
  }
  return result;
}
SMCSOCK_ALIAS(__connect, connect);

SMCSOCK_WRAP(int, listen, (int fd, int backlog)) {
  if (Find(fd) != nullptr) process::NoteListener();
  return SMCSOCK_NEXT(listen)(fd, backlog);
}

SMCSOCK_WRAP(int, accept, (int fd, sockaddr* address, socklen_t* size)) {
  return Accept(fd, [=] { return SMCSOCK_NEXT(accept)(fd, address, size); });
}

SMCSOCK_WRAP(int, accept4,
             (int fd, sockaddr* address, socklen_t* size, int flags)) {
  return Accept(
      fd, [=] { return SMCSOCK_NEXT(accept4)(fd, address, size, flags); });
}

SMCSOCK_WRAP(int, shutdown, (int fd, int how)) {
  const auto real = [=] { return SMCSOCK_NEXT(shutdown)(fd, how); };
  Socket* socket = Find(fd);
  if (socket == nullptr || how < SHUT_RD || how > SHUT_RDWR) return real();
  return ByKernel(
      {*socket, fd, 0}, real,
      how == SHUT_WR ? Socket::Need::kStopSending : Socket::Need::kEndNow,
      Reason::kShutdown);
}

SMCSOCK_WRAP(int, setsockopt,
             (int fd, int level, int name, const void* value, socklen_t size)) {
  const auto real = [=] {
    return SMCSOCK_NEXT(setsockopt)(fd, level, name, value, size);
  };
  Socket* socket = Find(fd);
  if (socket == nullptr) return real();
  if (IsTimeout(level, name)) return ChangeBlocking(*socket, false, real);
  if (!tcp::OptionNeedsHandBack(level, name)) return real();
  // The next upgrade looks at the options, and is refused if need be.
  return ByKernel({*socket, fd, 0}, real,
                  tcp::OptionIsForSending(level, name)
                      ? Socket::Need::kEndLazily
                      : Socket::Need::kEndNow,
                  Reason::kSocketOption);
}

SMCSOCK_WRAP(int, getsockopt,
             (int fd, int level, int name, void* value, socklen_t* size)) {
  const int result = SMCSOCK_NEXT(getsockopt)(fd, level, name, value, size);
  if (result != 0 || level != SOL_SOCKET || name != SO_ERROR ||
      *size != sizeof(int))
    return result;
  Socket* socket = Find(fd);
  if (socket != nullptr && LoadInt(value) == 0) {
    StoreInt(value, Call(*socket, fd, 0).TakeError());
  }
  return result;
}

SMCSOCK_WRAP(int, ioctl, (int fd, uint64_t request, ...)) {
  va_list list;
  va_start(list, request);
  void* argument = va_arg(list, void*);
  va_end(list);
  const auto real = [=] { return SMCSOCK_NEXT(ioctl)(fd, request, argument); };
  Socket* socket = Find(fd);
  if (socket == nullptr || argument == nullptr) return real();
  // The kernel takes only 32 bits, and callers differ in the rest.
  const auto command = static_cast<uint32_t>(request);
  if (command == FIONBIO || command == FIOASYNC) {
    return ChangeBlocking(*socket, command == FIOASYNC, real);
  }
  const auto ask = command == FIONREAD     ? CountUnread
                   : command == SIOCOUTQ   ? CountUnconsumed
                   : command == SIOCATMARK ? AtUrgentMark
                                           : nullptr;
  if (ask == nullptr) return real();
  const int64_t count = ask({*socket, fd, 0}, [&]() -> int64_t {
    return real() < 0 ? -errno : LoadInt(argument);
  });
  if (count < 0) return static_cast<int>(ToErrno(count));
  StoreInt(argument, static_cast<int>(count));
  return 0;
}

// libc makes this ioctl without coming through the wrapper.
SMCSOCK_WRAP(int, sockatmark, (int fd)) {
  int at_mark = 0;
  return Wrap_ioctl(fd, SIOCATMARK, &at_mark) < 0 ? -1 : at_mark;
}

SMCSOCK_WRAP(int, fcntl, (int fd, int command, ...)) {
  va_list list;
  va_start(list, command);
  const intptr_t argument = va_arg(list, intptr_t);
  va_end(list);
  const auto real = [=] { return SMCSOCK_NEXT(fcntl)(fd, command, argument); };
  if (SignalDeferral::Inside()) return real();
  if (PrivateFd::IsPrivate(fd)) return ToErrno(-EBADF);
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
    const int copy = real();
    if (copy >= 0) descriptors::OnDuplicate(fd, copy);
    return copy;
  }
  Socket* socket = command == F_SETFL ? Find(fd) : nullptr;
  return socket == nullptr
             ? real()
             : ChangeBlocking(*socket, (argument & O_ASYNC) != 0, real);
}
SMCSOCK_ALIAS(fcntl64, fcntl);
SMCSOCK_ALIAS(__fcntl, fcntl);

}  // namespace smcsock::preload
