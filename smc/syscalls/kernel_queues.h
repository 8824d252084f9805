// The calls by which a program has the kernel read and write for it.

#ifndef SMCSOCK_SMC_SYSCALLS_KERNEL_QUEUES_H_
#define SMCSOCK_SMC_SYSCALLS_KERNEL_QUEUES_H_

#include <linux/aio_abi.h>

#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

// Its requests are out of our sight, so the whole process stays on TCP.
int64_t IoUringSetup(KernelCall real);
// Only the sockets that it names do, since databases use it for their files.
int64_t IoSubmit(aio_context_t context, int64_t count,
                 const iocb* const* requests, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_KERNEL_QUEUES_H_
