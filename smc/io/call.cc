#include "smc/io/call.h"

#include <poll.h>

#include <algorithm>

#include "base/sys.h"
#include "smc/socket/tcp.h"

namespace smcsock {

bool Call::StartTimeout(int16_t events) {
  if ((flags & MSG_DONTWAIT) != 0) return false;
  if (deadline != 0) return true;
  const tcp::Blocking blocking = tcp::GetBlocking(fd);
  if (blocking.nonblocking) return false;
  deadline = DeadlineAfter(events == POLLIN ? blocking.receive_timeout
                                            : blocking.send_timeout);
  return true;
}

int64_t Call::Resume(int16_t events, absl::FunctionRef<int64_t()> attempt) {
  const Section section;
  for (bool noisy = false;;) {
    const int64_t count = attempt();
    signalled |= Section::Signalled();
    if (count != -EAGAIN || !StartTimeout(events)) return count;
    if (signalled) return -EINTR;
    if (TimeLeft(deadline) <= 0) return count;
    // An unread error queue ends every poll at once, and fails no call.
    const Nanos limit =
        std::min(TimeLeft(deadline), noisy ? kMillisecond : kNever);
    pollfd entry{.fd = noisy ? -1 : fd, .events = events};
    const int64_t ready = sys::CallCancellable(
        SYS_ppoll, &entry, 1, Section::SleepTimeout(limit), nullptr);
    noisy = entry.revents == POLLERR;
    if (Section::Signalled() || (ready == -EINTR && !Section::routes_signals))
      return -EINTR;
    if (Closed()) return -EBADF;
  }
}

}  // namespace smcsock
