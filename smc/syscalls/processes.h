// The calls that copy, replace and end the process.

#ifndef SMCSOCK_SMC_SYSCALLS_PROCESSES_H_
#define SMCSOCK_SMC_SYSCALLS_PROCESSES_H_

#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

// Whether a clone with these flags makes a process as fork does.
bool IsFork(uint64_t clone_flags);

// These are for the ways to fork that run no pthread_atfork handlers.
int64_t Fork(KernelCall real);
int64_t Clone(uint64_t flags, KernelCall real);
// The structure that clone3 takes begins with the flags.
int64_t Clone3(const uint64_t* flags, KernelCall real);

// `path` is null if the program is named by a descriptor.
int64_t Exec(const char* path, KernelCall real);
int64_t ExecAt(int folder, const char* path, KernelCall real);
int64_t ExitGroup(KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_PROCESSES_H_
