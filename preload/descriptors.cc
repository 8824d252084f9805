// The calls that copy and close descriptors, or hand them to code in libc that
// does not come through the wrappers.

#include "smc/process/descriptors.h"

#include <aio.h>
#include <fcntl.h>
#include <linux/close_range.h>

#include <algorithm>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <optional>

#include "base/private_fd.h"
#include "preload/wrap.h"
#include "smc/process/process.h"

namespace smcsock::preload {
namespace {

void Pin(int fd, Reason reason) {
  if (Find(fd) != nullptr) descriptors::Pin(fd, reason);
}

// Calls `close` for each run of numbers in the range that is not ours.
template <typename Closer>
int Sweep(unsigned first, unsigned last, Closer close) {
  if (Bypassed() || first > last || first > INT_MAX ||
      process::InVforkChild()) {
    return close(first, last);
  }
  descriptors::CloseRange(static_cast<int>(first),
                          static_cast<int>(std::min<unsigned>(last, INT_MAX)));
  const SignalDeferral deferral;
  const Lock lock(PrivateFd::opening_mutex());
  for (;;) {
    const auto ours =
        static_cast<unsigned>(PrivateFd::Next(static_cast<int>(first)));
    if (ours > last || ours == UINT_MAX)
      return first <= last ? close(first, last) : 0;
    if (ours > first && close(first, ours - 1) < 0) return -1;
    first = ours + 1;
  }
}

template <typename Real>
auto CloseStream(FILE* stream, Real real) {
  int fd = -1;
  if (stream != nullptr && !Bypassed()) {
    const KeepErrno keep;
    fd = fileno(stream);
  }
  decltype(real()) result{};
  descriptors::Close(fd, [&] {
    result = real();
    return 0;
  });
  return result;
}

}  // namespace

SMCSOCK_WRAP(int, close, (int fd)) {
  const auto real = [fd] { return SMCSOCK_NEXT(close)(fd); };
  if (SignalDeferral::Inside()) return real();
  if (PrivateFd::IsPrivate(fd)) return ToErrno(-EBADF);
  return FdTable::Get(fd) == nullptr ? real() : descriptors::Close(fd, real);
}
SMCSOCK_ALIAS(__close, close);

SMCSOCK_WRAP(int, close_range, (unsigned first, unsigned last, int flags)) {
  const auto next = SMCSOCK_NEXT(close_range);
  // Our thread would keep the old table, and every file in it.
  std::optional<process::Suspension> suspension;
  if ((flags & CLOSE_RANGE_UNSHARE) != 0 && !SignalDeferral::Inside()) {
    suspension.emplace(process::Suspension::For::kOwnTable);
  }
  const auto real = [=](unsigned from, unsigned to) {
    return next(from, to, flags);
  };
  return (flags & ~CLOSE_RANGE_UNSHARE) != 0 ? real(first, last)
                                             : Sweep(first, last, real);
}

SMCSOCK_WRAP(void, closefrom, (int first)) {
  const auto next = SMCSOCK_NEXT(closefrom);
  Sweep(std::max(first, 0), UINT_MAX, [next](unsigned from, unsigned to) {
    if (to == UINT_MAX) {
      next(static_cast<int>(from));
    } else if (sys::Call(SYS_close_range, from, to, 0) < 0) {
      for (; from <= to; ++from) sys::Call(SYS_close, from);
    }
    return 0;
  });
}

SMCSOCK_WRAP(int, dup, (int fd)) {
  const int copy = SMCSOCK_NEXT(dup)(fd);
  if (copy >= 0 && !SignalDeferral::Inside())
    descriptors::OnDuplicate(fd, copy);
  return copy;
}

SMCSOCK_WRAP(int, dup2, (int fd, int target)) {
  const auto next = SMCSOCK_NEXT(dup2);
  const auto real = [=] { return next(fd, target); };
  return Bypassed() ? real() : descriptors::Replace(fd, target, real);
}
SMCSOCK_ALIAS(__dup2, dup2);

SMCSOCK_WRAP(int, dup3, (int fd, int target, int flags)) {
  const auto next = SMCSOCK_NEXT(dup3);
  const auto real = [=] { return next(fd, target, flags); };
  return Bypassed() || (flags & ~O_CLOEXEC) != 0
             ? real()
             : descriptors::Replace(fd, target, real);
}

SMCSOCK_WRAP(FILE*, fdopen, (int fd, const char* mode)) {
  Pin(fd, Reason::kStdio);
  return SMCSOCK_NEXT(fdopen)(fd, mode);
}

SMCSOCK_WRAP(int, fclose, (FILE * stream)) {
  return CloseStream(stream, [stream] { return SMCSOCK_NEXT(fclose)(stream); });
}

SMCSOCK_WRAP(FILE*, freopen,
             (const char* path, const char* mode, FILE* stream)) {
  return CloseStream(stream,
                     [=] { return SMCSOCK_NEXT(freopen)(path, mode, stream); });
}
SMCSOCK_ALIAS(freopen64, freopen);

SMCSOCK_WRAP(int, vdprintf, (int fd, const char* format, va_list list)) {
  Pin(fd, Reason::kStdio);
  return SMCSOCK_NEXT(vdprintf)(fd, format, list);
}

SMCSOCK_WRAP(int, __vdprintf_chk,
             (int fd, int flag, const char* format, va_list list)) {
  Pin(fd, Reason::kStdio);
  return SMCSOCK_NEXT(__vdprintf_chk)(fd, flag, format, list);
}

SMCSOCK_WRAP(int, dprintf, (int fd, const char* format, ...)) {
  va_list list;
  va_start(list, format);
  const int count = Wrap_vdprintf(fd, format, list);
  va_end(list);
  return count;
}

SMCSOCK_WRAP(int, __dprintf_chk, (int fd, int flag, const char* format, ...)) {
  va_list list;
  va_start(list, format);
  const int count = Wrap___vdprintf_chk(fd, flag, format, list);
  va_end(list);
  return count;
}

SMCSOCK_WRAP(void, backtrace_symbols_fd,
             (void* const* frames, int count, int fd)) {
  Pin(fd, Reason::kStdio);
  SMCSOCK_NEXT(backtrace_symbols_fd)(frames, count, fd);
}

SMCSOCK_WRAP(int, aio_read, (aiocb * request)) {
  Pin(request->aio_fildes, Reason::kRareCall);
  return SMCSOCK_NEXT(aio_read)(request);
}
SMCSOCK_ALIAS(aio_read64, aio_read);

SMCSOCK_WRAP(int, aio_write, (aiocb * request)) {
  Pin(request->aio_fildes, Reason::kRareCall);
  return SMCSOCK_NEXT(aio_write)(request);
}
SMCSOCK_ALIAS(aio_write64, aio_write);

SMCSOCK_WRAP(int, lio_listio,
             (int mode, aiocb* const* requests, int count, sigevent* event)) {
  for (int i = 0; i < count; ++i) {
    if (requests[i] != nullptr) Pin(requests[i]->aio_fildes, Reason::kRareCall);
  }
  return SMCSOCK_NEXT(lio_listio)(mode, requests, count, event);
}
SMCSOCK_ALIAS(lio_listio64, lio_listio);

}  // namespace smcsock::preload
