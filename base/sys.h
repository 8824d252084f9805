// System calls that bypass libc. Inside the preload library the libc names
// resolve to our own wrappers, so the library's own calls are made here.

#ifndef SMCSOCK_BASE_SYS_H_
#define SMCSOCK_BASE_SYS_H_

#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace smcsock::sys {

inline int64_t Raw(int64_t number, int64_t a = 0, int64_t b = 0, int64_t c = 0,
                   int64_t d = 0, int64_t e = 0, int64_t f = 0) {
#if defined(__x86_64__)
  register int64_t r10 asm("r10") = d;
  register int64_t r8 asm("r8") = e;
  register int64_t r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
#else
#error "smcsock supports x86-64 only"
#endif
}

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

// Tells the core that this is a spin loop.
inline void Relax() { __builtin_ia32_pause(); }

// __builtin_prefetch would fetch it only for reading, without -mprfchw.
inline void PrefetchForWrite(const void* address) {
  asm volatile("prefetchw (%0)" : : "r"(address));
}

// Orders earlier stores before later loads, also against other processes.
inline void StoreLoadFence() {
  asm volatile("lock addl $0, -4(%%rsp)" ::: "memory", "cc");
}

}  // namespace smcsock::sys

#endif  // SMCSOCK_BASE_SYS_H_
