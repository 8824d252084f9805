#include "smc/io/call.h"

#include <poll.h>

#include <algorithm>

#include "base/glibc.h"
#include "base/sys.h"
#include "smc/io/blocked_call.h"
#include "smc/io/void_on_close.h"
#include "smc/tcp/tcp.h"

namespace smcsock {

bool Call::FindDescriptor() {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  if (socket.generation() != generation) return false;
  fd = socket.fd();
  return !Closed();
}

int64_t Call::AfterClose(KernelCall kernel) const {
  const bool starts_over = restarted && BlockedCall::ClosedByHandler();
  if (bound() && !starts_over) return Fail(EBADF);
  // The call counts as made after the close, on whatever has the number now.
  std::optional<Hold> hold;
  if (auto* successor = FdTable::Get<Socket>(fd)) {
    hold.emplace(*successor, Reason::kRareCall, Socket::Need::kEndNow);
  }
  return kernel();
}

int64_t Call::HandBackFor(KernelCall kernel, Socket::Need need,
                          Reason reason) const {
  // A close waits for the same hand-back, and may see its end first.
  const bool may_wait = socket.leased() || socket.shared();
  Hold hold(socket, reason, need);
  const OnJump on_jump([&hold] { hold.Release(); });
  return may_wait && Closed() ? -EBADF : kernel();
}

int Call::TakeErrorLocking() const {
  const SignalDeferral deferral;
  const Lock lock(socket.tx().mutex);
  return Closed() ? 0 : socket.tcp().TakeError();
}

void Call::KeepError(int error) const {
  const SignalDeferral deferral;
  const Lock lock(socket.tx().mutex);
  if (!Closed()) socket.tcp().KeepError(error);
}

int64_t Call::FailRead(int error) const {
  // Our reset shows as any of these, by the state that it found the socket in.
  // Unlike the others, ENOTCONN is still there for the next call.
  if (error == ECONNRESET || error == EPIPE ||
      (error == ENOTCONN && total == 0)) {
    const SignalDeferral deferral;
    const Lock lock(socket.tx().mutex);
    if (!Closed() && socket.tcp().TakeReset()) error = ECONNRESET;
  }
  return FailKeeping(error);
}

int64_t Call::Transfer(int64_t system_call, Buffers& buffers, size_t limit,
                       int message_flags, bool& whole) const {
  const int64_t count = buffers.Transfer(limit, whole, [&](msghdr& message) {
    const VoidOnClose guard(*this, message);
    return CallWithMessage(system_call, fd, message, message_flags);
  });
  const bool refused = count == -EMSGSIZE || count == -ENOTSOCK;
  return refused && Closed() ? -EBADF : count;
}

bool Call::StartTimeout(int16_t events) {
  if ((flags & MSG_DONTWAIT) != 0) return false;
  if (deadline != 0) return true;
  const tcp::Blocking blocking = tcp::GetBlocking(fd);
  if (blocking.nonblocking) return false;
  deadline = DeadlineAfter((events & POLLIN) != 0 ? blocking.receive_timeout
                                                  : blocking.send_timeout);
  return true;
}

int64_t Call::Resume(int16_t events, absl::FunctionRef<int64_t()> attempt) {
  const SignalDeferral deferral;
  // poll goes by the number, which another thread may give to a silent file.
  const Nanos longest = glibc::IsSingleThreaded() ? kNever : kSecond;
  for (bool noisy = false;;) {
    const int64_t count = attempt();
    signalled |= SignalDeferral::Signalled();
    if (count != -EAGAIN || !StartTimeout(events)) return count;
    if (signalled) return -EINTR;
    if (TimeLeft(deadline) <= 0) return count;
    // An unread error queue, or an urgent byte that is further on, ends every
    // poll at once and fails no call.
    const Nanos limit =
        std::min(TimeLeft(deadline), noisy ? kMillisecond : longest);
    pollfd entry{.fd = noisy ? -1 : fd, .events = events};
    const int64_t ready = sys::CallCancellable(
        SYS_ppoll, &entry, 1, SignalDeferral::SleepTimeout(limit), nullptr);
    noisy = ready > 0 && (entry.revents & ~(POLLERR | POLLPRI)) == 0;
    if (SignalDeferral::Signalled() ||
        (ready == -EINTR && !SignalDeferral::routes_signals))
      return -EINTR;
    if (Closed()) return -EBADF;
  }
}

}  // namespace smcsock
