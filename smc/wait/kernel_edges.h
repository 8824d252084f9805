// Tells whether the kernel has reported an edge that it was known to have.
//
// We cannot tell which socket one of the kernel's events is for. But a wait
// that returns fewer events than it had room for has reported every edge that
// existed when it began.

#ifndef SMCSOCK_SMC_WAIT_KERNEL_EDGES_H_
#define SMCSOCK_SMC_WAIT_KERNEL_EDGES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/mutex.h"

namespace smcsock {

class KernelEdges {
 public:
  // The kernel's set has a new edge. Returns a number for it, which is never 0.
  uint64_t Add() { return ++added_; }
  bool Reported(uint64_t edge) const { return edge != 0 && edge <= reported_; }

  // Runs one of the kernel's waits, which can return `room` events.
  template <typename Call>
  int Wait(size_t room, Call call) {
    const uint64_t added = added_;
    const auto count = static_cast<int>(call());
    if (count >= 0 && static_cast<size_t>(count) < room) reported_ = added;
    return count;
  }

 private:
  std::atomic<uint64_t> added_{0};
  Relaxed<uint64_t> reported_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_KERNEL_EDGES_H_
