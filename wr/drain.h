#ifndef SMCSOCK_WR_DRAIN_H_
#define SMCSOCK_WR_DRAIN_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "wr/provider.h"

namespace smcsock::wr {

// Drain's own requests use this wr_id and the next. No others may.
inline constexpr uint64_t kDrainWrId = ~uint64_t{1};

// Moves `qp` to ERR, and waits until the device is done with everything that
// was posted on it. Whatever `cq` yields meanwhile goes to `handle`. Returns 0,
// ETIMEDOUT or the provider's error.
[[nodiscard]] int Drain(QueuePair& qp, CompletionQueue& cq, Nanos timeout,
                        absl::FunctionRef<void(const Completion&)> handle);

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_DRAIN_H_
