// The functions by which a shared liburing sets up a queue. It makes its system
// calls inline, so they do not reach the wrapper of syscall.

#include <cerrno>
#include <cstddef>

#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/syscalls/kernel_queues.h"

namespace smcsock::preload {
namespace {

// liburing may come and go with dlopen, so it is looked for each time. Like the
// kernel, it returns -errno.
template <typename... Arguments>
int SetUp(const char* name, Arguments... arguments) {
  const auto next =
      reinterpret_cast<int (*)(Arguments...)>(FindInAnyLaterObject(name));
  if (next == nullptr) return -ENOSYS;
  return static_cast<int>(
      syscalls::IoUringSetup([&] { return next(arguments...); }));
}

}  // namespace

SMCSOCK_WRAP(int, io_uring_setup, (unsigned entries, void* parameters)) {
  return SetUp("io_uring_setup", entries, parameters);
}

SMCSOCK_WRAP(int, io_uring_queue_init,
             (unsigned entries, void* ring, unsigned flags)) {
  return SetUp("io_uring_queue_init", entries, ring, flags);
}

SMCSOCK_WRAP(int, io_uring_queue_init_params,
             (unsigned entries, void* ring, void* parameters)) {
  return SetUp("io_uring_queue_init_params", entries, ring, parameters);
}

SMCSOCK_WRAP(int, io_uring_queue_init_mem,
             (unsigned entries, void* ring, void* parameters, void* memory,
              size_t size)) {
  return SetUp("io_uring_queue_init_mem", entries, ring, parameters, memory,
               size);
}

}  // namespace smcsock::preload
