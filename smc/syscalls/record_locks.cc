#include "smc/syscalls/record_locks.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/sys.h"
#include "smc/tcp/ownership.h"

namespace smcsock::syscalls {
namespace {

using ownership::kFirstFreeByte;
constexpr off_t kFreeBytes = ownership::kEndOfFreeBytes - kFirstFreeByte;

// A socket's position and size are 0, so `l_whence` changes nothing.
bool IsValid(const flock& lock) {
  return lock.l_start >= 0 &&
         (lock.l_len < 0 ? lock.l_start + lock.l_len >= 0
                         : lock.l_len - 1 <= std::numeric_limits<off_t>::max() -
                                                 lock.l_start);
}

// The last free byte stands for all the later ones.
flock Moved(flock lock) {
  const off_t first =
      std::min(lock.l_start + std::min<off_t>(lock.l_len, 0), kFreeBytes - 1);
  const off_t room = kFreeBytes - first;
  lock.l_len = lock.l_len == 0 ? room : std::min(std::abs(lock.l_len), room);
  lock.l_start = kFirstFreeByte + first;
  return lock;
}

flock MovedBack(flock lock) {
  if (lock.l_start + lock.l_len == ownership::kEndOfFreeBytes) lock.l_len = 0;
  // One that a process without the library holds may begin earlier.
  lock.l_start = std::max<off_t>(lock.l_start - kFirstFreeByte, 0);
  return lock;
}

}  // namespace

bool IsLockCommand(int command) {
  return command == F_GETLK || command == F_SETLK || command == F_SETLKW ||
         command == F_OFD_GETLK || command == F_OFD_SETLK ||
         command == F_OFD_SETLKW;
}

int64_t LockSocket(int fd, int command, flock* lock, KernelCall real) {
  if (lock == nullptr || !IsValid(*lock)) return real();
  flock moved = Moved(*lock);
  if (command == F_SETLKW || command == F_OFD_SETLKW) {
    return sys::CallCancellable(SYS_fcntl, fd, command, &moved);
  }
  const int64_t result = sys::Call(SYS_fcntl, fd, command, &moved);
  if (result != 0 || (command != F_GETLK && command != F_OFD_GETLK))
    return result;
  if (moved.l_type == F_UNLCK) {
    lock->l_type = F_UNLCK;
  } else {
    *lock = MovedBack(moved);
  }
  return 0;
}

}  // namespace smcsock::syscalls
