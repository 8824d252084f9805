// The socket options, ioctls, fcntls, message flags, control messages and
// system calls that a lease is known to serve exactly as TCP does. Anything
// else hands back first.

#ifndef SMCSOCK_SMC_TCP_SERVED_H_
#define SMCSOCK_SMC_TCP_SERVED_H_

#include <sys/socket.h>

#include <cstdint>

#include "smc/state/cause.h"

namespace smcsock::served {

enum class Use : uint8_t {
  // It means nothing to a ring, or the lease obeys it.
  kServed,
  // It changes what a read gives. A lease obeys it, but for some values only
  // while it ends.
  kShapesReads,
  // The lease must end. The next upgrade takes the new value into account.
  kNewLease,
  // The same, but the kernel must have every byte first.
  kEveryByte,
  // The lease must end. If the call set something, there must be no other.
  kUnknown,
};

Use OfSetting(int level, int name);
Use OfGetting(int level, int name);
bool HasIoctl(uint32_t command);
bool HasFcntl(int command);

// Whether it is known what this system call does with a socket: nothing that
// concerns a ring, or else smc/syscalls/table.cc has a function for it.
bool KnowsSystemCall(int64_t number);

// None of these asks for anything that a ring does not give.
inline constexpr int kSendFlags = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE |
                                  MSG_EOR | MSG_DONTROUTE | MSG_CONFIRM |
                                  MSG_WAITALL;
// TCP ignores the flags of a send in a receive.
inline constexpr int kReceiveFlags =
    kSendFlags | MSG_PEEK | MSG_TRUNC | MSG_CMSG_CLOEXEC;

// A reader whose SO_RCVLOWAT is higher could keep even a grown ring full.
inline constexpr int kMostLowWater = 128 << 10;

// The first control message of a send that is not served, if there is one.
state::Cause FindControlMessage(const msghdr& message);

// An option that is in use and that only the kernel can honour, if there is
// one.
state::Cause FindKernelOption(int fd);

}  // namespace smcsock::served

#endif  // SMCSOCK_SMC_TCP_SERVED_H_
