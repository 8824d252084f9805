// What the kernel tells of a connection, as if TCP had carried the bytes that
// went by ring.

#ifndef SMCSOCK_SMC_SYSCALLS_TCP_INFO_H_
#define SMCSOCK_SMC_SYSCALLS_TCP_INFO_H_

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

// Corrects the `size` bytes that TCP_INFO has stored at `info`.
void AddRingBytes(const Call& call, void* info, size_t size);

// An option such as IP_TOS drops the socket's route. Those that give the path's
// MTU then fail until its next packet, which a ring does not send.
bool IsPathMtu(int level, int name);
int64_t GetPathMtu(const Call& call, int name, void* value, socklen_t* size,
                   KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_TCP_INFO_H_
