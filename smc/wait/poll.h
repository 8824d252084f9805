// poll and select over any mix of upgraded sockets and kernel descriptors.
//
// `kernel` makes the application's own call, and is used when no socket has a
// lease. Results are a count or -errno. Both are cancellation points.

#ifndef SMCSOCK_SMC_WAIT_POLL_H_
#define SMCSOCK_SMC_WAIT_POLL_H_

#include <poll.h>
#include <sys/select.h>

#include <csignal>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/clock.h"

namespace smcsock {

int Poll(std::span<pollfd> fds, Nanos timeout, const sigset_t* mask,
         absl::FunctionRef<int()> kernel);

struct SelectSets {
  int count;
  fd_set* read;
  fd_set* write;
  fd_set* except;
};

int Select(SelectSets sets, Nanos timeout, const sigset_t* mask,
           absl::FunctionRef<int()> kernel);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_POLL_H_
