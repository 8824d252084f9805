// How leases ask for the progress thread's attention. That thread is a layer
// above them, so they leave requests here and it collects them.

#ifndef SMCSOCK_SMC_MAILBOX_MAILBOX_H_
#define SMCSOCK_SMC_MAILBOX_MAILBOX_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "linkgroup/link.h"

namespace smcsock {

// Unique in the process.
enum class LeaseId : uint64_t {};

// An inline lease is begun and ended by the application's threads as they pass,
// so that a short connection need not wake a progress thread at either end.
inline constexpr uint64_t kInlineLeaseBit = uint64_t{1} << 62;
constexpr bool IsInline(LeaseId lease) {
  return (static_cast<uint64_t>(lease) & kInlineLeaseBit) != 0;
}

namespace mailbox {

// For any thread, under any lock up to an epoll set's. They do nothing while
// the mailbox is closed.

// Has the lease looked at: at the next tick, or at once. For an inline lease,
// the second means by the next thread that passes.
void Schedule(LeaseId lease, bool at_once);
// For TcpWatch. `operation` and `events` are epoll's.
[[nodiscard]] bool WatchTcp(int operation, int fd, uint32_t events,
                            LeaseId lease);
// Has the link polled on every solicited arrival, for as long as it lasts.
void WatchLink(std::shared_ptr<linkgroup::Link> link);
// Wakes the progress thread without a request.
void Wake();
// The same, unless it is going to wake within a tick.
void WakeSoon();

// For the progress thread.

struct Requests {
  struct Scheduled {
    LeaseId lease;
    bool at_once;
  };
  std::vector<Scheduled> leases;
  std::vector<std::shared_ptr<linkgroup::Link>> links;
};

// An event with this bit in its key is from WatchTcp. The rest is the LeaseId.
inline constexpr uint64_t kTcpEventBit = uint64_t{1} << 63;

// `epoll` is the thread's set, and `alarm` an eventfd that it watches.
void Open(int epoll, int alarm);
void Close();
// Call when the alarm is readable.
void ClearAlarm();
// Replaces the contents of `requests`, whose memory is used again.
void Collect(Requests& requests);
// Before the thread sleeps. `ticking` promises a Collect within a tick. Returns
// false if requests are waiting.
[[nodiscard]] bool PrepareToSleep(bool ticking);

void ResetAfterFork();

}  // namespace mailbox
}  // namespace smcsock

#endif  // SMCSOCK_SMC_MAILBOX_MAILBOX_H_
