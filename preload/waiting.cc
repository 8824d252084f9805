// poll, select and epoll.

#include "smc/syscalls/waiting.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "preload/wrap.h"

namespace smcsock::preload {

SMCSOCK_WRAP(int, poll, (pollfd * fds, nfds_t count, int timeout)) {
  CancellationPoint();
  return ToErrno(syscalls::Poll(fds, count, timeout,
                                SMCSOCK_REAL(poll, fds, count, timeout)));
}
SMCSOCK_ALIAS(__poll, poll);

SMCSOCK_WRAP(int, ppoll,
             (pollfd * fds, nfds_t count, const timespec* timeout,
              const sigset_t* mask)) {
  CancellationPoint();
  return ToErrno(
      syscalls::Ppoll(fds, count, timeout, mask,
                      SMCSOCK_REAL(ppoll, fds, count, timeout, mask)));
}

SMCSOCK_WRAP(int, __poll_chk,
             (pollfd * fds, nfds_t count, int timeout, size_t room)) {
  if (room / sizeof *fds < count) __chk_fail();
  return Wrap_poll(fds, count, timeout);
}

SMCSOCK_WRAP(int, __ppoll_chk,
             (pollfd * fds, nfds_t count, const timespec* timeout,
              const sigset_t* mask, size_t room)) {
  if (room / sizeof *fds < count) __chk_fail();
  return Wrap_ppoll(fds, count, timeout, mask);
}

SMCSOCK_WRAP(int, select,
             (int count, fd_set* read, fd_set* write, fd_set* except,
              timeval* timeout)) {
  CancellationPoint();
  const auto real = [&](int used) {
    return ToCode(SMCSOCK_NEXT(select)(used, read, write, except, timeout));
  };
  return ToErrno(syscalls::Select(count, read, write, except, timeout, real));
}
SMCSOCK_ALIAS(__select, select);

SMCSOCK_WRAP(int, pselect,
             (int count, fd_set* read, fd_set* write, fd_set* except,
              const timespec* timeout, const sigset_t* mask)) {
  CancellationPoint();
  const auto real = [&](int used) {
    return ToCode(
        SMCSOCK_NEXT(pselect)(used, read, write, except, timeout, mask));
  };
  return ToErrno(
      syscalls::Pselect(count, read, write, except, timeout, mask, real));
}

SMCSOCK_WRAP(int, epoll_create, (int size)) {
  KeepErrno keep;
  return keep.Unless(syscalls::EpollCreate(SMCSOCK_REAL(epoll_create, size)));
}

SMCSOCK_WRAP(int, epoll_create1, (int flags)) {
  KeepErrno keep;
  return keep.Unless(syscalls::EpollCreate(SMCSOCK_REAL(epoll_create1, flags)));
}

SMCSOCK_WRAP(int, epoll_ctl,
             (int set_fd, int operation, int fd, epoll_event* event)) {
  return ToErrno(syscalls::EpollCtl(
      set_fd, operation, fd, event,
      SMCSOCK_REAL(epoll_ctl, set_fd, operation, fd, event)));
}

SMCSOCK_WRAP(int, epoll_wait,
             (int fd, epoll_event* events, int room, int timeout)) {
  CancellationPoint();
  return ToErrno(
      syscalls::EpollWait(fd, events, room, timeout,
                          SMCSOCK_REAL(epoll_wait, fd, events, room, timeout)));
}

SMCSOCK_WRAP(int, epoll_pwait,
             (int fd, epoll_event* events, int room, int timeout,
              const sigset_t* mask)) {
  CancellationPoint();
  return ToErrno(syscalls::EpollPwait(
      fd, events, room, timeout, mask,
      SMCSOCK_REAL(epoll_pwait, fd, events, room, timeout, mask)));
}

SMCSOCK_WRAP(int, epoll_pwait2,
             (int fd, epoll_event* events, int room, const timespec* timeout,
              const sigset_t* mask)) {
  // glibc 2.34 lacks it, but a weak reference finds this wrapper all the same.
  if (SMCSOCK_NEXT(epoll_pwait2) == nullptr) return ToErrno(-ENOSYS);
  CancellationPoint();
  return ToErrno(syscalls::EpollPwait2(
      fd, events, room, timeout, mask,
      SMCSOCK_REAL(epoll_pwait2, fd, events, room, timeout, mask)));
}

}  // namespace smcsock::preload
