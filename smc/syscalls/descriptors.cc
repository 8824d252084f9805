#include "smc/syscalls/descriptors.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <optional>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/signal_deferral.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/socket/fd_table.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::syscalls {
namespace {

int64_t CloseAllButOurs(unsigned first, unsigned last,
                        absl::FunctionRef<int64_t(unsigned, unsigned)> close) {
  const SignalDeferral deferral;
  const Lock lock(PrivateFd::opening_mutex());
  for (;;) {
    const auto ours =
        static_cast<unsigned>(PrivateFd::Next(static_cast<int>(first)));
    if (ours > last || ours == UINT_MAX) {
      return first <= last ? close(first, last) : 0;
    }
    const int64_t error = ours > first ? close(first, ours - 1) : 0;
    if (error < 0) return error;
    first = ours + 1;
  }
}

}  // namespace

int64_t Close(int fd, KernelCall real) {
  if (SignalDeferral::Inside()) return real();
  if (PrivateFd::IsPrivate(fd)) return -EBADF;
  const PrivateFd::StandardClose standard(
      fd <= STDERR_FILENO && !Bypassed() ? fd : -1);
  if (FdTable::Get(fd) == nullptr) return real();
  return descriptors::Close(fd, [&] { return static_cast<int>(real()); });
}

int64_t CloseRange(unsigned first, unsigned last, unsigned flags,
                   absl::FunctionRef<int64_t(unsigned, unsigned)> real) {
  // Our thread would keep the old table, and every file in it.
  std::optional<process::Suspension> suspension;
  if ((flags & CLOSE_RANGE_UNSHARE) != 0 && !SignalDeferral::Inside()) {
    suspension.emplace(process::Suspension::For::kOwnTable);
  }
  const bool closes = (flags & ~CLOSE_RANGE_UNSHARE) == 0 && first <= last;
  if (!closes || first > INT_MAX || Bypassed() || process::InVforkChild()) {
    return real(first, last);
  }
  const PrivateFd::StandardClose standard(static_cast<int>(first));
  descriptors::CloseRange(static_cast<int>(first),
                          static_cast<int>(std::min<unsigned>(last, INT_MAX)));
  return CloseAllButOurs(first, last, real);
}

int64_t Dup(int fd, KernelCall real) {
  const auto copy = static_cast<int>(real());
  if (copy >= 0 && !SignalDeferral::Inside()) {
    descriptors::OnDuplicate(fd, copy);
  }
  return copy;
}

int64_t Dup2(int fd, int target, KernelCall real) {
  if (Bypassed()) return real();
  return descriptors::Replace(fd, target,
                              [&] { return static_cast<int>(real()); });
}

int64_t Dup3(int fd, int target, int flags, KernelCall real) {
  return (flags & ~O_CLOEXEC) != 0 ? real() : Dup2(fd, target, real);
}

}  // namespace smcsock::syscalls
