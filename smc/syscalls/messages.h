// sendmsg and its kin. They move bytes on a tracked socket, and may pass
// tracked sockets on any other.

#ifndef SMCSOCK_SMC_SYSCALLS_MESSAGES_H_
#define SMCSOCK_SMC_SYSCALLS_MESSAGES_H_

#include <sys/socket.h>

#include <cstdint>
#include <ctime>

#include "smc/io/call.h"

namespace smcsock::syscalls {

int64_t SendMsg(int fd, const msghdr* message, int flags, KernelCall real);
int64_t RecvMsg(int fd, msghdr* message, int flags, KernelCall real);

// On a tracked socket these take the messages one by one, without `real`.
int64_t SendMmsg(int fd, mmsghdr* messages, unsigned count, int flags,
                 KernelCall real);
int64_t RecvMmsg(int fd, mmsghdr* messages, unsigned count, int flags,
                 timespec* timeout, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_MESSAGES_H_
