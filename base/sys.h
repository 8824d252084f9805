// System calls that bypass libc. Inside the preload library the libc names
// resolve to our own wrappers, so the library's own calls are made here.

#ifndef SMCSOCK_BASE_SYS_H_
#define SMCSOCK_BASE_SYS_H_

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/arch.h"

namespace smcsock::sys {

template <typename T>
int64_t Word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<int64_t>(value);
  } else {
    return static_cast<int64_t>(value);
  }
}

// Returns the result, or -errno. Leaves errno alone and cannot be cancelled.
template <typename... Args>
int64_t Call(int64_t number, Args... args) {
  return Raw(number, Word(args)...);
}

int64_t RawCancellable(int64_t number, int64_t a = 0, int64_t b = 0,
                       int64_t c = 0, int64_t d = 0, int64_t e = 0,
                       int64_t f = 0);

// Like Call, but pthread_cancel may unwind from here. Hold no lock.
template <typename... Args>
int64_t CallCancellable(int64_t number, Args... args) {
  return RawCancellable(number, Word(args)...);
}

// These stand in for system calls that only some processors have.
inline int64_t Open(const char* path, int flags, mode_t mode = 0) {
  return Call(SYS_openat, AT_FDCWD, path, flags, mode);
}
// With AT_SYMLINK_NOFOLLOW it is lstat.
inline int64_t Stat(const char* path, struct stat* status, int flags = 0) {
  return Call(SYS_newfstatat, AT_FDCWD, path, status, flags);
}
inline int64_t Access(const char* path, int mode) {
  return Call(SYS_faccessat, AT_FDCWD, path, mode);
}
int64_t Poll(pollfd* fds, size_t count, int64_t nanoseconds);

// A socket option, or zeros if it cannot be read. It is static because libc and
// the kernel give some types, such as tcp_info, one name and two sizes.
template <typename T>
static T GetOption(int fd, int level, int name) {
  T value{};
  socklen_t size = sizeof value;
  Call(SYS_getsockopt, fd, level, name, &value, &size);
  return value;
}
// An int socket option, or -errno.
int GetIntOption(int fd, int level, int name);
// Returns 0 or -errno.
int SetIntOption(int fd, int level, int name, int value);
// What poll reports for `fd` right now.
uint32_t PollNow(int fd, uint32_t events);
// The inode of the socket behind `fd`; 0 if it is not a socket.
uint64_t SocketInode(int fd);
uint64_t Random64();
void SleepFor(int64_t nanoseconds);

}  // namespace smcsock::sys

#endif  // SMCSOCK_BASE_SYS_H_
