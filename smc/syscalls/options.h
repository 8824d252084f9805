// The calls that configure a socket, or ask about its state.

#ifndef SMCSOCK_SMC_SYSCALLS_OPTIONS_H_
#define SMCSOCK_SMC_SYSCALLS_OPTIONS_H_

#include <sys/socket.h>

#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

int64_t SetSockOpt(int fd, int level, int name, KernelCall real);
int64_t GetSockOpt(int fd, int level, int name, void* value, socklen_t* size,
                   KernelCall real);
// The kernel takes only 32 bits of the command, and callers differ in the rest.
int64_t Ioctl(int fd, uint32_t command, void* argument, KernelCall real);
int64_t Fcntl(int fd, int command, intptr_t argument, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_OPTIONS_H_
