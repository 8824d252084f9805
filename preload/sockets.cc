// The calls that make, connect, configure and shut down sockets.

#include "smc/syscalls/sockets.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

#include "preload/wrap.h"
#include "smc/syscalls/lookup.h"
#include "smc/syscalls/options.h"

namespace smcsock::preload {

SMCSOCK_WRAP(int, socket, (int domain, int type, int protocol)) {
  KeepErrno keep;
  return keep.Unless(syscalls::OpenSocket(
      domain, type, protocol, SMCSOCK_REAL(socket, domain, type, protocol)));
}

SMCSOCK_WRAP(int, connect, (int fd, const sockaddr* address, socklen_t size)) {
  KeepErrno keep;
  return keep.Unless(syscalls::Connect(
      fd, address, size, SMCSOCK_REAL(connect, fd, address, size)));
}
SMCSOCK_ALIAS(__connect, connect);

SMCSOCK_WRAP(int, listen, (int fd, int backlog)) {
  return ToErrno(syscalls::Listen(fd, SMCSOCK_REAL(listen, fd, backlog)));
}

SMCSOCK_WRAP(int, accept, (int fd, sockaddr* address, socklen_t* size)) {
  KeepErrno keep;
  return keep.Unless(
      syscalls::Accept(fd, SMCSOCK_REAL(accept, fd, address, size)));
}

SMCSOCK_WRAP(int, accept4,
             (int fd, sockaddr* address, socklen_t* size, int flags)) {
  KeepErrno keep;
  return keep.Unless(
      syscalls::Accept(fd, SMCSOCK_REAL(accept4, fd, address, size, flags)));
}

SMCSOCK_WRAP(int, shutdown, (int fd, int how)) {
  return ToErrno(syscalls::Shutdown(fd, how, SMCSOCK_REAL(shutdown, fd, how)));
}

SMCSOCK_WRAP(int, setsockopt,
             (int fd, int level, int name, const void* value, socklen_t size)) {
  return ToErrno(syscalls::SetSockOpt(
      fd, level, name, SMCSOCK_REAL(setsockopt, fd, level, name, value, size)));
}

SMCSOCK_WRAP(int, getsockopt,
             (int fd, int level, int name, void* value, socklen_t* size)) {
  return ToErrno(syscalls::GetSockOpt(
      fd, level, name, value, size,
      SMCSOCK_REAL(getsockopt, fd, level, name, value, size)));
}

SMCSOCK_WRAP(int, ioctl, (int fd, uint64_t request, ...)) {
  va_list list;
  va_start(list, request);
  void* argument = va_arg(list, void*);
  va_end(list);
  return ToErrno(syscalls::Ioctl(fd, request, argument,
                                 SMCSOCK_REAL(ioctl, fd, request, argument)));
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
  // F_GETOWN gives a process group as a negative number, which the kernel's
  // convention cannot tell from an error. So the result goes around the layer.
  int result = 0;
  const int64_t code = syscalls::Fcntl(fd, command, argument, [&] {
    result = SMCSOCK_NEXT(fcntl)(fd, command, argument);
    return command == F_GETOWN && result != -1 ? 0 : ToCode(result);
  });
  return ToErrno(code) == -1 ? -1 : result;
}
SMCSOCK_ALIAS(fcntl64, fcntl);
SMCSOCK_ALIAS(__fcntl, fcntl);

// libc's own does not come through fcntl.
SMCSOCK_WRAP(int, lockf, (int fd, int command, off_t size)) {
  if (syscalls::Find(fd) == nullptr || command < F_ULOCK || command > F_TEST) {
    return SMCSOCK_NEXT(lockf)(fd, command, size);
  }
  flock lock{.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_len = size};
  if (command == F_ULOCK) lock.l_type = F_UNLCK;
  if (command != F_TEST) {
    return Wrap_fcntl(fd, command == F_LOCK ? F_SETLKW : F_SETLK, &lock);
  }
  lock.l_type = F_RDLCK;
  if (Wrap_fcntl(fd, F_GETLK, &lock) < 0) return -1;
  return lock.l_type == F_UNLCK ? 0 : ToErrno(-EACCES);
}
SMCSOCK_ALIAS(lockf64, lockf);

}  // namespace smcsock::preload
