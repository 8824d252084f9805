// Looks for an io_uring that was set up out of our sight.
//
// A static liburing makes its system calls inline. Through its queue the kernel
// may read or write any socket, and knows nothing of rings.

#ifndef SMCSOCK_SMC_PROGRESS_KERNEL_QUEUES_H_
#define SMCSOCK_SMC_PROGRESS_KERNEL_QUEUES_H_

namespace smcsock {

// The answer may be a little old, and is no without /proc. Call inside a
// SignalDeferral.
bool HasIoUring();

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_KERNEL_QUEUES_H_
