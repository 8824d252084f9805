// poll, select and epoll.

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <algorithm>
#include <climits>
#include <optional>

#include "base/clock.h"
#include "preload/select_count.h"
#include "preload/wrap.h"
#include "smc/process/descriptors.h"
#include "smc/wait/epoll_set.h"
#include "smc/wait/poll.h"

namespace smcsock::preload {
namespace {

Nanos FromMilliseconds(int timeout) {
  return timeout < 0 ? kNever : timeout * kMillisecond;
}

// Null if the kernel would refuse it.
std::optional<Nanos> FromOptional(const timespec* timeout) {
  if (timeout == nullptr) return kNever;
  if (timeout->tv_sec < 0 || timeout->tv_nsec < 0 ||
      timeout->tv_nsec >= kSecond)
    return std::nullopt;
  return FromTimespec(*timeout);
}

template <typename Real>
int PollAny(pollfd* fds, nfds_t count, std::optional<Nanos> timeout,
            const sigset_t* mask, Real real) {
  if (Bypassed() || !timeout || fds == nullptr || count > FdTable::kSize)
    return real();
  pthread_testcancel();
  return ToErrno(
      Poll({fds, count}, *timeout, mask, [&] { return ToCode(real()); }));
}

template <typename Real>
int SelectAny(SelectSets sets, std::optional<Nanos> timeout,
              const sigset_t* mask, Real real) {
  if (Bypassed() || !timeout || sets.count <= 0) return real();
  pthread_testcancel();
  return ToErrno(Select(sets, *timeout, mask, [&] { return ToCode(real()); }));
}

template <typename Real>
int EpollWait(int fd, epoll_event* events, int room,
              std::optional<Nanos> timeout, const sigset_t* mask, Real real) {
  auto* set = Find<EpollSet>(fd);
  if (set == nullptr || !timeout || events == nullptr || room <= 0 ||
      room > INT_MAX / static_cast<int>(sizeof *events)) {
    return real();
  }
  pthread_testcancel();
  EpollSet::RefreshNested();
  return ToErrno(set->Wait(fd, {events, static_cast<size_t>(room)}, *timeout,
                           mask, [&] { return ToCode(real()); }));
}

int Created(int fd) {
  if (fd >= 0 && !SignalDeferral::Inside()) {
    const KeepErrno keep;
    descriptors::OnEpollCreate(fd);
  }
  return fd;
}

}  // namespace

SMCSOCK_WRAP(int, poll, (pollfd * fds, nfds_t count, int timeout)) {
  return PollAny(fds, count, FromMilliseconds(timeout), nullptr,
                 [=] { return SMCSOCK_NEXT(poll)(fds, count, timeout); });
}
SMCSOCK_ALIAS(__poll, poll);

SMCSOCK_WRAP(int, ppoll,
             (pollfd * fds, nfds_t count, const timespec* timeout,
              const sigset_t* mask)) {
  return PollAny(fds, count, FromOptional(timeout), mask, [=] {
    return SMCSOCK_NEXT(ppoll)(fds, count, timeout, mask);
  });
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
  count = SelectCount({count, read, write, except});
  bool by_kernel = false;
  const auto real = [&] {
    by_kernel = true;
    return SMCSOCK_NEXT(select)(count, read, write, except, timeout);
  };
  if (timeout == nullptr)
    return SelectAny({count, read, write, except}, kNever, nullptr, real);
  if (Bypassed() || timeout->tv_sec < 0 || timeout->tv_usec < 0) return real();
  const Nanos duration =
      std::min<int64_t>(timeout->tv_sec, INT_MAX) * kSecond +
      std::min<int64_t>(timeout->tv_usec, INT_MAX) * kMicrosecond;
  const Nanos start = duration != 0 ? Now() : 0;
  const int result =
      SelectAny({count, read, write, except}, duration, nullptr, real);
  // Linux reports the time that was left.
  if (!by_kernel && duration != 0) {
    const Nanos left = std::max<Nanos>(start + duration - Now(), 0);
    *timeout = {left / kSecond, left % kSecond / kMicrosecond};
  }
  return result;
}
SMCSOCK_ALIAS(__select, select);

SMCSOCK_WRAP(int, pselect,
             (int count, fd_set* read, fd_set* write, fd_set* except,
              const timespec* timeout, const sigset_t* mask)) {
  count = SelectCount({count, read, write, except});
  return SelectAny(
      {count, read, write, except}, FromOptional(timeout), mask, [=] {
        return SMCSOCK_NEXT(pselect)(count, read, write, except, timeout, mask);
      });
}

SMCSOCK_WRAP(int, epoll_create, (int size)) {
  return Created(SMCSOCK_NEXT(epoll_create)(size));
}

SMCSOCK_WRAP(int, epoll_create1, (int flags)) {
  return Created(SMCSOCK_NEXT(epoll_create1)(flags));
}

SMCSOCK_WRAP(int, epoll_ctl,
             (int set_fd, int operation, int fd, epoll_event* event)) {
  Socket* socket = Find(fd);
  auto* set = Find<EpollSet>(set_fd);
  if (socket != nullptr && set != nullptr)
    return ToErrno(set->Control(set_fd, operation, fd, *socket, event));
  const int result = SMCSOCK_NEXT(epoll_ctl)(set_fd, operation, fd, event);
  if (result != 0 || operation != EPOLL_CTL_ADD) return result;
  // We do not see the waits on a set that came from another program.
  if (socket != nullptr) socket->Pin(Reason::kRareCall, /*everywhere=*/true);
  if (auto* inner = Find<EpollSet>(fd)) inner->MarkNested();
  return result;
}

SMCSOCK_WRAP(int, epoll_wait,
             (int fd, epoll_event* events, int room, int timeout)) {
  return EpollWait(fd, events, room, FromMilliseconds(timeout), nullptr, [=] {
    return SMCSOCK_NEXT(epoll_wait)(fd, events, room, timeout);
  });
}

SMCSOCK_WRAP(int, epoll_pwait,
             (int fd, epoll_event* events, int room, int timeout,
              const sigset_t* mask)) {
  return EpollWait(fd, events, room, FromMilliseconds(timeout), mask, [=] {
    return SMCSOCK_NEXT(epoll_pwait)(fd, events, room, timeout, mask);
  });
}

SMCSOCK_WRAP(int, epoll_pwait2,
             (int fd, epoll_event* events, int room, const timespec* timeout,
              const sigset_t* mask)) {
  return EpollWait(fd, events, room, FromOptional(timeout), mask, [=] {
    return SMCSOCK_NEXT(epoll_pwait2)(fd, events, room, timeout, mask);
  });
}

}  // namespace smcsock::preload
