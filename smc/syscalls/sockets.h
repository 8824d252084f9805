// The calls that make, connect and shut down sockets.

#ifndef SMCSOCK_SMC_SYSCALLS_SOCKETS_H_
#define SMCSOCK_SMC_SYSCALLS_SOCKETS_H_

#include <sys/socket.h>

#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

// The system call is named socket.
int64_t OpenSocket(int domain, int type, int protocol, KernelCall real);
int64_t Connect(int fd, const sockaddr* address, socklen_t size,
                KernelCall real);
int64_t Listen(int fd, KernelCall real);
// Also accept4.
int64_t Accept(int listener, KernelCall real);
int64_t Shutdown(int fd, int how, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_SOCKETS_H_
