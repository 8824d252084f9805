// Marks the library's own events in an application's epoll set.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_TAG_H_
#define SMCSOCK_SMC_WAIT_EPOLL_TAG_H_

#include <sys/epoll.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/sys.h"

namespace smcsock::epoll_tag {

// An arbitrary 44 bits that no pointer or small number has. The descriptor
// follows. It is the same in every process, since a set may be inherited.
inline constexpr uint64_t kTag = 0xd3c9'7e5a'16b0'0000;
inline constexpr uint64_t kFdMask = (1 << 20) - 1;

// Has the kernel's set watch one of our descriptors for input.
[[nodiscard]] inline bool Add(int set_fd, int fd) {
  const epoll_event event = {EPOLLIN,
                             {.u64 = kTag | static_cast<uint64_t>(fd)}};
  return sys::Call(SYS_epoll_ctl, set_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}
inline void Remove(int set_fd, int fd) {
  sys::Call(SYS_epoll_ctl, set_fd, EPOLL_CTL_DEL, fd, nullptr);
}

inline bool IsOurs(const epoll_event& event) {
  return (event.data.u64 & ~kFdMask) == kTag;
}
inline int Fd(const epoll_event& event) {
  return static_cast<int>(event.data.u64 & kFdMask);
}

// Moves the application's events to the front, and returns their count.
inline int RemoveOurs(std::span<epoll_event> events) {
  return static_cast<int>(std::remove_if(events.begin(), events.end(), IsOurs) -
                          events.begin());
}

}  // namespace smcsock::epoll_tag

#endif  // SMCSOCK_SMC_WAIT_EPOLL_TAG_H_
