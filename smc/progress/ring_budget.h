// The budget that all of this process's rings share.

#ifndef SMCSOCK_SMC_PROGRESS_RING_BUDGET_H_
#define SMCSOCK_SMC_PROGRESS_RING_BUDGET_H_

#include <string>

#include "base/clock.h"
#include "linkgroup/ring_pool.h"

namespace smcsock {

// For the progress thread. It follows the process's limits as they are now.
// `root` goes before the paths of the cgroup's files, and is for tests.
linkgroup::RingBudget& CurrentRingBudget(Nanos now,
                                         const std::string& root = "");
void PublishRingBudget();
// In a fork child, which has none of its parent's rings.
void ResetRingBudgetAfterFork();

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_RING_BUDGET_H_
