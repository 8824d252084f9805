#include "smc/syscalls/kernel_queues.h"

#include "base/reason.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::syscalls {

int64_t IoUringSetup(KernelCall real) {
  process::StopUpgrading(Reason::kIoUring);
  return real();
}

int64_t IoSubmit(aio_context_t /*context*/, int64_t count,
                 const iocb* const* requests, KernelCall real) {
  // The kernel, too, stops at the first request that it cannot read.
  for (int64_t i = 0;
       requests != nullptr && i < count && requests[i] != nullptr; ++i) {
    const auto fd = static_cast<int>(requests[i]->aio_fildes);
    if (Find(fd) != nullptr) descriptors::Pin(fd, Reason::kIoUring);
  }
  return real();
}

}  // namespace smcsock::syscalls
