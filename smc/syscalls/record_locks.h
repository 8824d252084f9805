// The application's own record locks on a socket.
//
// Ours are there too (smc/tcp/ownership.h), so the application's are moved to
// offsets that ours leave free.

#ifndef SMCSOCK_SMC_SYSCALLS_RECORD_LOCKS_H_
#define SMCSOCK_SMC_SYSCALLS_RECORD_LOCKS_H_

#include <fcntl.h>

#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

bool IsLockCommand(int command);
int64_t LockSocket(int fd, int command, flock* lock, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_RECORD_LOCKS_H_
