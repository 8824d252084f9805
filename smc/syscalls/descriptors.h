// The calls that copy and close descriptors. To these, the library's own
// descriptors do not exist.

#ifndef SMCSOCK_SMC_SYSCALLS_DESCRIPTORS_H_
#define SMCSOCK_SMC_SYSCALLS_DESCRIPTORS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "smc/io/call.h"

namespace smcsock::syscalls {

int64_t Close(int fd, KernelCall real);
// `real` is called for each run of numbers that has none of ours.
int64_t CloseRange(
    unsigned first, unsigned last, unsigned flags,
    absl::FunctionRef<int64_t(unsigned first, unsigned last)> real);

int64_t Dup(int fd, KernelCall real);
int64_t Dup2(int fd, int target, KernelCall real);
int64_t Dup3(int fd, int target, int flags, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_DESCRIPTORS_H_
