#include "smc/syscalls/waiting.h"

#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <optional>

#include "base/clock.h"
#include "base/reason.h"
#include "base/signal_deferral.h"
#include "smc/process/descriptors.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/syn/record.h"
#include "smc/syscalls/lookup.h"
#include "smc/syscalls/select_count.h"
#include "smc/wait/echo_filter.h"
#include "smc/wait/epoll_set.h"
#include "smc/wait/poll.h"

namespace smcsock::syscalls {
namespace {

Nanos FromMilliseconds(int timeout) {
  return timeout < 0 ? kNever : timeout * kMillisecond;
}

// Null if the kernel would refuse it.
std::optional<Nanos> FromOptional(const timespec* timeout) {
  if (timeout == nullptr) return kNever;
  if (!IsValid(*timeout)) return std::nullopt;
  return FromTimespec(*timeout);
}

int64_t PollAny(pollfd* fds, nfds_t count, std::optional<Nanos> timeout,
                const sigset_t* mask, KernelCall real) {
  if (Bypassed() || !timeout || fds == nullptr || count > FdTable::kSize) {
    return real();
  }
  return echo_filter::Poll({fds, count}, *timeout, mask,
                           [&] { return static_cast<int>(real()); });
}

int64_t SelectAny(SelectSets sets, std::optional<Nanos> timeout,
                  const sigset_t* mask, SelectCall real) {
  sets.count = SelectCount(sets);
  if (Bypassed() || !timeout || sets.count <= 0) return real(sets.count);
  return echo_filter::Select(
      sets, *timeout, mask, [&] { return static_cast<int>(real(sets.count)); });
}

int64_t EpollWaitAny(int fd, epoll_event* events, int room,
                     std::optional<Nanos> timeout, const sigset_t* mask,
                     KernelCall real) {
  auto* set = Find<EpollSet>(fd);
  if (set == nullptr || !timeout || events == nullptr || room <= 0 ||
      room > INT_MAX / static_cast<int>(sizeof *events)) {
    return real();
  }
  EpollSet::RefreshNested();
  return echo_filter::EpollWait(*set, fd, {events, static_cast<size_t>(room)},
                                *timeout, mask,
                                [&] { return static_cast<int>(real()); });
}

}  // namespace

int64_t Poll(pollfd* fds, nfds_t count, int timeout_ms, KernelCall real) {
  return PollAny(fds, count, FromMilliseconds(timeout_ms), nullptr, real);
}

int64_t Ppoll(pollfd* fds, nfds_t count, const timespec* timeout,
              const sigset_t* mask, KernelCall real) {
  return PollAny(fds, count, FromOptional(timeout), mask, real);
}

int64_t Select(int count, fd_set* read, fd_set* write, fd_set* except,
               timeval* timeout, SelectCall real) {
  const SelectSets sets = {count, read, write, except};
  if (timeout == nullptr) return SelectAny(sets, kNever, nullptr, real);
  if (Bypassed() || timeout->tv_sec < 0 || timeout->tv_usec < 0) {
    return real(SelectCount(sets));
  }
  const Nanos duration =
      std::min<int64_t>(timeout->tv_sec, INT_MAX) * kSecond +
      std::min<int64_t>(timeout->tv_usec, INT_MAX) * kMicrosecond;
  const Nanos start = duration != 0 ? Now() : 0;
  bool by_kernel = false;
  const int64_t result = SelectAny(sets, duration, nullptr, [&](int used) {
    by_kernel = true;
    return real(used);
  });
  // Linux reports the time that was left. An echo may have repeated the call.
  if ((!by_kernel || syn::Enabled()) && duration != 0) {
    const Nanos left = std::max<Nanos>(start + duration - Now(), 0);
    *timeout = {left / kSecond, left % kSecond / kMicrosecond};
  }
  return result;
}

int64_t Pselect(int count, fd_set* read, fd_set* write, fd_set* except,
                const timespec* timeout, const sigset_t* mask,
                SelectCall real) {
  return SelectAny({count, read, write, except}, FromOptional(timeout), mask,
                   real);
}

int64_t EpollCreate(KernelCall real) {
  const auto fd = static_cast<int>(real());
  if (fd >= 0 && !SignalDeferral::Inside()) descriptors::OnEpollCreate(fd);
  return fd;
}

int64_t EpollCtl(int set_fd, int operation, int fd, const epoll_event* event,
                 KernelCall real) {
  Socket* socket = Find(fd);
  auto* set = Find<EpollSet>(set_fd);
  if (socket != nullptr && set != nullptr) {
    return set->Control(set_fd, operation, fd, *socket, event);
  }
  const int64_t result = real();
  if (result != 0 || operation != EPOLL_CTL_ADD) return result;
  // We do not see the waits on a set that came from another program.
  if (socket != nullptr) {
    socket->SetCause(
        state::Cause::Of(state::Cause::Kind::kSystemCall, SYS_epoll_ctl));
    Pin(*socket, Reason::kRareCall, /*everywhere=*/true);
  }
  if (auto* inner = Find<EpollSet>(fd)) inner->MarkNested();
  return result;
}

int64_t EpollWait(int fd, epoll_event* events, int room, int timeout_ms,
                  KernelCall real) {
  return EpollPwait(fd, events, room, timeout_ms, nullptr, real);
}

int64_t EpollPwait(int fd, epoll_event* events, int room, int timeout_ms,
                   const sigset_t* mask, KernelCall real) {
  return EpollWaitAny(fd, events, room, FromMilliseconds(timeout_ms), mask,
                      real);
}

int64_t EpollPwait2(int fd, epoll_event* events, int room,
                    const timespec* timeout, const sigset_t* mask,
                    KernelCall real) {
  return EpollWaitAny(fd, events, room, FromOptional(timeout), mask, real);
}

}  // namespace smcsock::syscalls
