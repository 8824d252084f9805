// Reads and writes on a tracked socket, over whichever path it has.
//
// `kernel` makes the application's original call, and is used when that is all
// there is to do. Results are a count or -errno. All may block, and are then
// cancellation points.

#ifndef SMCSOCK_SMC_IO_TRANSFER_H_
#define SMCSOCK_SMC_IO_TRANSFER_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "smc/io/buffers.h"
#include "smc/io/call.h"
#include "smc/state/cause.h"

namespace smcsock {

// A longer write goes to TCP in pieces, between which it may switch to a ring.
inline constexpr size_t kTcpPiece = 256 << 10;

int64_t Send(Call call, Buffers buffers, KernelCall kernel);
// For a send that no ring can serve: hands back, and calls `kernel`.
// A `cause` that is a control message may have lasting effects, so it pins.
int64_t SendByKernel(const Call& call, KernelCall kernel,
                     state::Cause cause = {});
int64_t SendFile(Call call, int file, off_t* offset, size_t size,
                 KernelCall kernel);
int64_t Receive(Call call, Buffers buffers, KernelCall kernel);
// For a receive that no ring can serve: hands back, and calls `kernel`.
int64_t ReceiveByKernel(const Call& call, const Buffers& buffers,
                        KernelCall kernel, state::Cause cause);
// The result of a receive whose last read on TCP gave `result`, and no bytes.
int64_t EndTcpRead(const Call& call, Buffers buffers, int64_t result);

// splice or sendfile from the socket, and splice to it. `flags` are splice's.
int64_t SpliceToPipe(Call call, int pipe, size_t size, unsigned flags,
                     KernelCall kernel);
int64_t SpliceFromPipe(Call call, int pipe, size_t size, unsigned flags,
                       KernelCall kernel);

// FIONREAD, SIOCOUTQ and SIOCATMARK, with the rings taken into account.
// `kernel` gives the kernel's own answer, or -errno.
int64_t CountUnread(const Call& call, KernelCall kernel);
int64_t CountUnacknowledged(const Call& call, KernelCall kernel);
int64_t AtUrgentMark(const Call& call, KernelCall kernel);
// What the control message of TCP_INQ says after a read.
int UnreadHint(const Call& call);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_TRANSFER_H_
