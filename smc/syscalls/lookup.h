// What every function of the system-call layer starts with.
//
// The layer has a function for each system call that concerns us, and holds all
// the policy about them. Each takes as many of the kernel's arguments as it
// needs, in order, and then `real`, which makes the caller's own call. Both
// return a result or -errno, and neither reads errno. A call that blocks may be
// unwound by pthread_cancel.

#ifndef SMCSOCK_SMC_SYSCALLS_LOOKUP_H_
#define SMCSOCK_SMC_SYSCALLS_LOOKUP_H_

#include "base/signal_deferral.h"
#include "smc/process/process.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/socket.h"

namespace smcsock::syscalls {

// Null also when the caller is a library that we called ourselves.
template <typename T = Socket>
[[gnu::always_inline]] inline T* Find(int fd) {
  T* found = FdTable::Get<T>(fd);
  return found != nullptr && !SignalDeferral::Inside() ? found : nullptr;
}

// Whether no descriptor can be of any concern.
inline bool Bypassed() {
  return !process::Started() || !process::Tracking() ||
         SignalDeferral::Inside();
}

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_LOOKUP_H_
