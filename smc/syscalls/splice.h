// The calls that move bytes from one descriptor to another.

#ifndef SMCSOCK_SMC_SYSCALLS_SPLICE_H_
#define SMCSOCK_SMC_SYSCALLS_SPLICE_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

int64_t SendFile(int to, int from, off_t* offset, size_t size, KernelCall real);
int64_t Splice(int from, const off_t* from_offset, int to,
               const off_t* to_offset, size_t size, unsigned flags,
               KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_SPLICE_H_
