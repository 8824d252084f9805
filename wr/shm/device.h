// The shm provider: a software adapter between processes of one host.

#ifndef SMCSOCK_WR_SHM_DEVICE_H_
#define SMCSOCK_WR_SHM_DEVICE_H_

#include <memory>

#include "wr/provider.h"

namespace smcsock::wr {

// Cheap: holds no descriptor. Each device has a random GID.
std::shared_ptr<Device> OpenShmDevice();

// In a fork child, which has none of its parent's mappings.
void ResetShmAfterFork();

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_SHM_DEVICE_H_
