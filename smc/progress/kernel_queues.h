// Looks for an io_uring that was set up out of our sight.
//
// A static liburing makes its system calls inline. Through its queue the kernel
// may read or write any socket, and knows nothing of rings.

#ifndef SMCSOCK_SMC_PROGRESS_KERNEL_QUEUES_H_
#define SMCSOCK_SMC_PROGRESS_KERNEL_QUEUES_H_

#include "base/clock.h"

namespace smcsock {

// The answer may be a little old, and older still by `max_age`. It is no
// without /proc. Call inside a SignalDeferral.
bool HasIoUring(Nanos max_age = 0);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_KERNEL_QUEUES_H_
