// The shared libraries take their memory from the kernel, not from malloc (see
// allocator.cc), so that a wrapper can run in a signal handler, inside the
// application's allocator, or after fork.

#ifndef SMCSOCK_BASE_ALLOCATOR_H_
#define SMCSOCK_BASE_ALLOCATOR_H_

#include <atomic>
#include <cstdint>

#include "base/glibc.h"
#include "base/mapping.h"
#include "base/mutex.h"

namespace smcsock {

// The kernel has refused us memory, and we are living on a reserve.
inline constinit std::atomic<bool> memory_was_refused{false};

// Whether to take on nothing new.
inline bool MemoryIsShort() {
  if (!memory_was_refused.load(std::memory_order_relaxed)) return false;
  constexpr size_t kPlenty = 1 << 20;
  memory_was_refused = !Mapping::Anonymous(kPlenty);
  return memory_was_refused;
}

// How often this thread has called operator new. Tests read it.
inline SMCSOCK_THREAD_LOCAL uint64_t thread_allocations = 0;

// The last of all locks. Held across fork.
inline constinit Mutex allocator_mutex{LockRank::kAllocator};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_ALLOCATOR_H_
