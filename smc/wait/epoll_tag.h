// Marks the library's own events in an application's epoll set.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_TAG_H_
#define SMCSOCK_SMC_WAIT_EPOLL_TAG_H_

#include <sys/epoll.h>

#include <cstdint>

namespace smcsock::epoll_tag {

// An arbitrary 44 bits that no pointer or small number has. The descriptor
// follows. It is the same in every process, since a set may be inherited.
inline constexpr uint64_t kTag = 0xd3c9'7e5a'16b0'0000;
inline constexpr uint64_t kFdMask = (1 << 20) - 1;

inline epoll_event For(int fd) {
  return {EPOLLIN, {.u64 = kTag | static_cast<uint64_t>(fd)}};
}
inline bool IsOurs(const epoll_event& event) {
  return (event.data.u64 & ~kFdMask) == kTag;
}
inline int Fd(const epoll_event& event) {
  return static_cast<int>(event.data.u64 & kFdMask);
}

}  // namespace smcsock::epoll_tag

#endif  // SMCSOCK_SMC_WAIT_EPOLL_TAG_H_
