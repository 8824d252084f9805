// Reads and writes on a tracked socket, over whichever path it has.
//
// `fd` is the descriptor that the application named. `kernel` makes its
// original call, and is used when that is all there is to do. Results are a
// count or -errno. All may block, and are then cancellation points.

#ifndef SMCSOCK_SMC_IO_TRANSFER_H_
#define SMCSOCK_SMC_IO_TRANSFER_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "smc/io/buffers.h"
#include "smc/socket/socket.h"

namespace smcsock {

using KernelCall = absl::FunctionRef<int64_t()>;

int64_t Send(Socket& socket, int fd, Buffers buffers, int flags,
             KernelCall kernel);
int64_t SendFile(Socket& socket, int fd, int file, off_t* offset, size_t size,
                 KernelCall kernel);
int64_t Receive(Socket& socket, int fd, Buffers buffers, int flags,
                KernelCall kernel);

// What the rings add to FIONREAD and SIOCOUTQ. `kernel` gives the kernel's own
// count, or -errno.
int64_t CountUnread(Socket& socket, KernelCall kernel);
int64_t CountUnconsumed(Socket& socket, KernelCall kernel);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_TRANSFER_H_
