// The part of a write that goes to a ring.

#ifndef SMCSOCK_SMC_IO_RING_WRITE_H_
#define SMCSOCK_SMC_IO_RING_WRITE_H_

#include <cstdint>
#include <optional>

#include "smc/io/buffers.h"
#include "smc/io/call.h"
#include "smc/socket/write_turn.h"

namespace smcsock {

// `Source` is Buffers, FilePart or PipePart. Returns the call's result, or null
// if the caller should look again at where the socket's writes go.
template <typename Source>
std::optional<int64_t> WriteToRing(Call& call, Source& source,
                                   WriteTurn::Writer& writer);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_RING_WRITE_H_
