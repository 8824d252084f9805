// The calls by which a process gives up rights that the library would need, or
// limits what the library may take.

#ifndef SMCSOCK_SMC_SYSCALLS_CONFINEMENT_H_
#define SMCSOCK_SMC_SYSCALLS_CONFINEMENT_H_

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>

#include "smc/io/call.h"

namespace smcsock::syscalls {

// chroot, and libc's setuid and its kin, which change every thread.
int64_t ChangeCredentials(KernelCall real);
// The kernel's setuid and its kin, capset and landlock_restrict_self.
int64_t ChangeThreadCredentials(KernelCall real);
// unshare and setns.
int64_t ChangeNamespace(KernelCall real);

int64_t Prctl(int option, uint64_t mode, uint64_t program, KernelCall real);
int64_t Seccomp(uint32_t operation, uint32_t flags, const void* program,
                KernelCall real);
int64_t SetRlimit(int resource, const rlimit* limit, KernelCall real);
int64_t Prlimit(pid_t pid, int resource, const rlimit* limit, KernelCall real);
int64_t Mlockall(int flags, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_CONFINEMENT_H_
