// The verbs provider: RoCE and InfiniBand adapters, through libibverbs.

#ifndef SMCSOCK_WR_VERBS_DEVICE_H_
#define SMCSOCK_WR_VERBS_DEVICE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "wr/provider.h"

namespace smcsock::wr {

// Loads libibverbs and its drivers, once. Returns whether that worked. Call it
// inside a SignalDeferral, like everything that follows.
[[nodiscard]] bool LoadVerbs();

// Whether pinned memory stays under the adapter when the process forks, as the
// kernel ensures since Linux 5.12. We never ask for that by ibv_fork_init: it
// would take whole pages of the application's heap away from its children.
[[nodiscard]] bool VerbsSurviveFork();

// First that port, with that source GID. Then the host's other ports of the
// same link layer, even those that are down now, each with a GID of the same
// kind. Empty if the first cannot be opened. Each device has a context, and so
// asynchronous events, of its own, at the price of two private descriptors.
std::vector<std::shared_ptr<Device>> OpenVerbsDevices(
    const std::string& device_name, uint8_t port, const Gid& source_gid);

// In a fork child, which must abandon the parent's devices, not destroy them.
void ForgetVerbsAfterFork();

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_VERBS_DEVICE_H_
