// From a system call's number to the function of this layer that serves it, for
// callers that have only the kernel's registers.

#ifndef SMCSOCK_SMC_SYSCALLS_TABLE_H_
#define SMCSOCK_SMC_SYSCALLS_TABLE_H_

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace smcsock::syscalls {

using Arguments = std::array<int64_t, 6>;
// Makes the system call with these arguments, which may differ from the
// caller's. Returns a result or -errno.
using RawCall = absl::FunctionRef<int64_t(const Arguments&)>;
using Handler = int64_t (*)(const Arguments& arguments, RawCall real);

// Null if that system call is known never to concern us.
Handler HandlerFor(int64_t number);

// Whether this thread's calls must go straight to the kernel at present: they
// come from a library that we called, or the process is in a sandbox.
bool HandlersAreOff();

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_TABLE_H_
