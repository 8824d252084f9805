// TCP_INFO, with the bytes that went by ring counted as if TCP had carried
// them.

#ifndef SMCSOCK_SMC_SYSCALLS_TCP_INFO_H_
#define SMCSOCK_SMC_SYSCALLS_TCP_INFO_H_

#include <cstddef>

#include "smc/io/call.h"

namespace smcsock::syscalls {

// Corrects the `size` bytes that the kernel has stored at `info`.
void AddRingBytes(const Call& call, void* info, size_t size);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_TCP_INFO_H_
