// The locks that a thread holds while it forks.
//
// After our fork handler, libc waits for its own locks, such as malloc's. A
// collector that stops threads by signal may have stopped their holder, and
// waits for every other thread's handler. So a signal cannot be postponed until
// fork returns. Instead the locks are given up while its handler runs.

#ifndef SMCSOCK_SMC_PROCESS_FORK_LOCKS_H_
#define SMCSOCK_SMC_PROCESS_FORK_LOCKS_H_

#include "absl/functional/function_ref.h"

namespace smcsock::fork_locks {

// Begins a SignalDeferral, and takes the locks. `prepare` runs under the
// descriptor table's lock, and again after each handler.
void Take(void (*prepare)());
// Undoes Take, in the parent.
void Release();
// Frees the locks in the child. The caller ends the SignalDeferral.
void ResetInChild();

// For a signal handler. If it has interrupted a fork between Take and Release,
// runs `handle` outside the locks and the SignalDeferral, and returns true.
bool RunWithout(absl::FunctionRef<void()> handle);

}  // namespace smcsock::fork_locks

#endif  // SMCSOCK_SMC_PROCESS_FORK_LOCKS_H_
