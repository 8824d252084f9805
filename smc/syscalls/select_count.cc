#include "smc/syscalls/select_count.h"

#include <fcntl.h>
#include <sys/select.h>

#include <bit>
#include <cerrno>
#include <cstdint>

#include "base/mapping.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/process/process.h"

namespace smcsock::syscalls {
namespace {

constexpr int kWordBits = 64;

bool IsOpen(int fd) {
  return !PrivateFd::IsPrivate(fd) && sys::Call(SYS_fcntl, fd, F_GETFD) >= 0;
}

// The kernel reads the mask before it refuses the operation.
bool IsReadable(const uint64_t* word) {
  return sys::Call(SYS_rt_sigprocmask, -1, word, nullptr, sizeof *word) !=
         -EFAULT;
}

// Past an ordinary set lie other data, whose first bit names no open
// descriptor.
[[gnu::no_sanitize_address, gnu::no_sanitize_thread]] bool IsLarge(
    const fd_set* set, int count) {
  if (set == nullptr) return false;
  const auto* word = reinterpret_cast<const uint64_t*>(set + 1);
  for (int64_t base = FD_SETSIZE; base < count; base += kWordBits, ++word) {
    if (reinterpret_cast<uintptr_t>(word) % kPageSize == 0 && !IsReadable(word))
      break;
    if (*word != 0)
      return IsOpen(static_cast<int>(base + std::countr_zero(*word)));
  }
  return false;
}

}  // namespace

int SelectCount(const SelectSets& sets) {
  const int count = sets.count;
  return count <= FD_SETSIZE || !process::Tracking() || IsOpen(count - 1) ||
                 IsLarge(sets.read, count) || IsLarge(sets.write, count) ||
                 IsLarge(sets.except, count)
             ? count
             : FD_SETSIZE;
}

}  // namespace smcsock::syscalls
