// The verbs provider: RoCE and InfiniBand adapters, through libibverbs.

#ifndef SMCSOCK_WR_VERBS_DEVICE_H_
#define SMCSOCK_WR_VERBS_DEVICE_H_

#include <memory>
#include <vector>

#include "wr/provider.h"
#include "wr/verbs/port_choice.h"

namespace smcsock::wr {

// Loads libibverbs and its drivers, once. Returns whether that worked. Call it
// inside a SignalDeferral, like everything that follows.
[[nodiscard]] bool LoadVerbs();

// Whether pinned memory stays under the adapter when the process forks, as the
// kernel ensures since Linux 5.12. We never ask for that by ibv_fork_init: it
// would take whole pages of the application's heap away from its children.
[[nodiscard]] bool VerbsSurviveFork();

// First the route's port. Then the others that port_choice.h allows, even those
// that are down now. Empty if the first cannot be used. For one thread at a
// time.
std::vector<std::shared_ptr<Device>> OpenVerbsDevices(const Route& route);

// In a fork child, which must abandon the parent's devices, not destroy them.
void ForgetVerbsAfterFork();

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_VERBS_DEVICE_H_
