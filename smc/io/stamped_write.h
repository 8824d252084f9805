// The write from which an opener learns its SYN. See smc/socket/syn/echo.h.

#ifndef SMCSOCK_SMC_IO_STAMPED_WRITE_H_
#define SMCSOCK_SMC_IO_STAMPED_WRITE_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "smc/io/buffers.h"
#include "smc/io/call.h"

namespace smcsock {

// Writes some of `buffers` to TCP, or all or none of them unless `may_split`.
// Never blocks. Returns a count or -errno; or null if it has done nothing.
std::optional<int64_t> WriteStamped(const Call& call, Buffers& buffers,
                                    absl::FunctionRef<bool()> may_split);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_STAMPED_WRITE_H_
