// What one read and one write have in common while they are under way.

#ifndef SMCSOCK_SMC_IO_CALL_H_
#define SMCSOCK_SMC_IO_CALL_H_

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/section.h"
#include "smc/socket/lease.h"
#include "smc/socket/socket.h"
#include "smc/state/publisher.h"
#include "smc/wait/await.h"

namespace smcsock {

inline void CountRingBytes(const Lease& lease, state::Direction& direction,
                           size_t size) {
  state::Bump(lease.mode() == state::Mode::kShm ? direction.traffic.shm_bytes
                                                : direction.traffic.rdma_bytes,
              size);
}

struct Call {
  Call(Socket& target, int descriptor, int call_flags)
      : socket(target),
        generation(target.generation()),
        fd(descriptor),
        flags(call_flags) {}

  // Whether another thread has closed the descriptor since the call began.
  bool Closed() const {
    return socket.generation() != generation || FdTable::Get(fd) != &socket;
  }
  bool MayBlock() const {
    return (flags & MSG_DONTWAIT) == 0 && !socket.nonblocking();
  }
  // As the kernel does, reports bytes already moved rather than an error.
  int64_t Fail(int error) const {
    return total > 0 ? static_cast<int64_t>(total) : -error;
  }
  // The same for an error that we have taken from the socket.
  int64_t FailKeeping(int error) const {
    if (total > 0 && (error == ECONNRESET || error == ETIMEDOUT)) {
      socket.KeepError(error);
    }
    return Fail(error);
  }

  // Waits for the lease. Returns the call's result if that ends it; otherwise
  // the caller leaves its Section, so that handlers run, and tries again.
  template <typename Predicate>
  std::optional<int64_t> Wait(Socket::Side& side, Lease& lease, uint32_t epoch,
                              Predicate ready) {
    const Nanos timeout = side.timeout;
    if (deadline == 0) deadline = DeadlineAfter(timeout);
    const Waited waited = Await(lease, epoch, deadline, ready);
    if (waited == Waited::kTimedOut) return Fail(EAGAIN);
    if (waited == Waited::kLookAgain && !Section::Signalled())
      return std::nullopt;
    // A socket with a timeout is never restarted.
    const bool restarts = Section::Signalled() && Section::Restarts() &&
                          timeout == kNever && total == 0;
    return restarts ? std::nullopt : std::optional(Fail(EINTR));
  }

  // Continues through TCP a call that has moved bytes already. A blocking
  // system call would restart after a signal, and begin its timeout afresh.
  // `attempt` does not block. Returns a count or -errno.
  int64_t Resume(int16_t events, absl::FunctionRef<int64_t()> attempt);
  // Starts the socket's timeout for `events`, if it has not started. Returns
  // whether the call may block.
  bool StartTimeout(int16_t events);

  Socket& socket;
  const uint32_t generation;
  const int fd;
  const int flags;
  size_t total = 0;
  Nanos deadline = 0;  // Set by the first wait.
  bool signalled = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_CALL_H_
