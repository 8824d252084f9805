// One thread's sleep on some leases and, if it likes, some kernel descriptors.

#ifndef SMCSOCK_SMC_WAIT_SLEEPER_H_
#define SMCSOCK_SMC_WAIT_SLEEPER_H_

#include <poll.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <span>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "base/clock.h"
#include "base/private_fd.h"
#include "smc/lease/lease.h"

namespace smcsock {

using PollFds = absl::InlinedVector<pollfd, 16>;

// Use inside a SignalDeferral. Construct it, look at the leases once more, and
// only then Sleep. It cleans up after a cancellation too.
class Sleeper {
 public:
  // The leases outlive it.
  explicit Sleeper(std::span<Lease* const> leases);
  ~Sleeper();
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;

  // Sleeps until there may be news, one of `fds` is ready, or `deadline`. Fills
  // in their revents. Returns 0 or -errno; on anything but EINTR, the caller
  // must hand its sockets back. A cancellation point.
  int64_t Sleep(PollFds& fds, Nanos deadline, const sigset_t* mask);

 private:
  struct Node final : Watcher {
    void OnNews(uint32_t /*news*/) override { sleeper->Wake(); }
    Sleeper* sleeper = nullptr;
  };

  void Wake();

  std::span<Lease* const> leases_;
  absl::FixedArray<Node, 8> nodes_;
  absl::InlinedVector<const EventSource*, 4> links_;
  PrivateFd alarm_;  // An eventfd, for news that another thread dispatches.
  enum class State : uint8_t { kAwake, kAsleep, kWoken, kRung };
  std::atomic<State> state_{State::kAwake};
};

inline Nanos TimeLeft(Nanos deadline) {
  return deadline == kNever ? kNever : deadline - Now();
}
inline Nanos DeadlineAfter(Nanos timeout) {
  return timeout == kNever ? kNever : Now() + timeout;
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SLEEPER_H_
