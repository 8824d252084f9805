// syscall(), which takes some programs around the other wrappers.

#include <sys/syscall.h>

#include <cerrno>
#include <cstdint>

#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/syscalls/table.h"

namespace smcsock::preload {
namespace {

// libuv sets up a ring of this size only to batch epoll_ctl, and does without.
bool IsLibuvControlRing(int64_t entries, const void* caller) {
  constexpr int64_t kLibuvEntries = 256;
  return static_cast<uint32_t>(entries) == kLibuvEntries &&
         SameObjectExports(caller, "uv_version");
}

}  // namespace

SMCSOCK_WRAP(int64_t, syscall,
             (int64_t number, int64_t a, int64_t b, int64_t c, int64_t d,
              int64_t e, int64_t f)) {
  const auto next = SMCSOCK_NEXT(syscall);
  const syscalls::Handler handler = syscalls::HandlerFor(number);
  if (handler == nullptr || syscalls::HandlersAreOff()) {
    return next(number, a, b, c, d, e, f);
  }
  if (number == SYS_io_uring_setup &&
      IsLibuvControlRing(a, __builtin_return_address(0))) {
    return ToErrno(-ENOSYS);
  }
  const auto real = [&](const syscalls::Arguments& used) {
    return ToCode(
        next(number, used[0], used[1], used[2], used[3], used[4], used[5]));
  };
  KeepErrno keep;
  return keep.Unless<int64_t>(handler({a, b, c, d, e, f}, real));
}

}  // namespace smcsock::preload
