// The part of a read that a lease serves.

#ifndef SMCSOCK_SMC_IO_RING_READ_H_
#define SMCSOCK_SMC_IO_RING_READ_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "smc/io/buffers.h"
#include "smc/io/call.h"

namespace smcsock {

// Returns the call's result, or null if the caller should look again at where
// the socket's reads come from.
std::optional<int64_t> ReadFromLease(Call& call, Buffers& buffers);

// Reads what TCP has now, up to `limit`. The kernel stops a read at the urgent
// mark only if that system call has bytes, so a call that has them from before
// must look for itself. It then gets EINTR, which ends it with those bytes.
int64_t ReadTcpNow(const Call& call, Buffers& buffers, size_t limit);

// Whether a read need not wait for more.
bool IsSatisfied(const Call& call, const Buffers& buffers);

// SO_PEEK_OFF, or a negative number. The kernel's socket keeps it for us.
int PeekOffset(const Call& call);
void SetPeekOffset(const Call& call, size_t offset);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_RING_READ_H_
