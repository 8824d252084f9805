// The calls that copy and close descriptors.

#include "smc/syscalls/descriptors.h"

#include <algorithm>
#include <climits>

#include "base/sys.h"
#include "preload/wrap.h"

namespace smcsock::preload {

SMCSOCK_WRAP(int, close, (int fd)) {
  return ToErrno(syscalls::Close(fd, SMCSOCK_REAL(close, fd)));
}
SMCSOCK_ALIAS(__close, close);

SMCSOCK_WRAP(int, close_range, (unsigned first, unsigned last, int flags)) {
  const auto real = [flags](unsigned from, unsigned to) {
    return ToCode(SMCSOCK_NEXT(close_range)(from, to, flags));
  };
  return ToErrno(syscalls::CloseRange(first, last, flags, real));
}

// It cannot fail, even on a kernel without close_range.
SMCSOCK_WRAP(void, closefrom, (int first)) {
  const auto real = [](unsigned from, unsigned to) {
    if (to == UINT_MAX) {
      SMCSOCK_NEXT(closefrom)(static_cast<int>(from));
    } else if (sys::Call(SYS_close_range, from, to, 0) < 0) {
      for (; from <= to; ++from) sys::Call(SYS_close, from);
    }
    return 0;
  };
  syscalls::CloseRange(std::max(first, 0), UINT_MAX, 0, real);
}

SMCSOCK_WRAP(int, dup, (int fd)) {
  return ToErrno(syscalls::Dup(fd, SMCSOCK_REAL(dup, fd)));
}

SMCSOCK_WRAP(int, dup2, (int fd, int target)) {
  return ToErrno(syscalls::Dup2(fd, target, SMCSOCK_REAL(dup2, fd, target)));
}
SMCSOCK_ALIAS(__dup2, dup2);

SMCSOCK_WRAP(int, dup3, (int fd, int target, int flags)) {
  return ToErrno(
      syscalls::Dup3(fd, target, flags, SMCSOCK_REAL(dup3, fd, target, flags)));
}

}  // namespace smcsock::preload
