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
#include "base/signal_deferral.h"
#include "smc/io/buffers.h"
#include "smc/lease/lease.h"
#include "smc/progress/upgrade_request.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/socket/socket.h"
#include "smc/state/cause.h"
#include "smc/state/family.h"
#include "smc/state/publisher.h"
#include "smc/wait/await.h"

namespace smcsock {

// Makes the application's original call. Returns a count or -errno.
using KernelCall = absl::FunctionRef<int64_t()>;

// `socket` was looked up without a lock. Since then another thread may have
// closed `fd`, and the object may have gone to another connection. So what is
// taken from it, or put into it, needs a lock and Closed().
struct Call {
  Call(Socket& target, int descriptor, int call_flags)
      : socket(target),
        generation(target.generation()),
        number(descriptor),
        fd(descriptor),
        flags(call_flags) {}

  // Whether another thread has closed the descriptor since the call began.
  // Under either of the socket's locks, a no holds until the lock is released.
  bool Closed() const {
    return socket.generation() != generation || FdTable::Get(fd) != &socket;
  }
  // Whether it has waited or moved bytes. From then on it is bound to its
  // connection, as a call in the kernel is, and no longer to the number.
  bool bound() const { return waited || total > 0; }
  // Moves a call that is bound and Closed() to another descriptor of its
  // socket. Returns whether it did. Hold no lock.
  bool Follow() {
    return (total > 0 || (waited && !restarted)) && Closed() &&
           FindDescriptor();
  }
  // The result once it is Closed(), and cannot Follow.
  int64_t AfterClose(KernelCall kernel) const;
  // Hands back and runs `kernel`, for a call that rings cannot serve.
  int64_t HandBackFor(KernelCall kernel,
                      Socket::Need need = Socket::Need::kEndNow,
                      Reason reason = Reason::kRareCall) const;
  // The same, and smcctl names the cause.
  int64_t HandBackFor(state::Cause cause, KernelCall kernel,
                      Socket::Need need = Socket::Need::kEndNow,
                      Reason reason = Reason::kRareCall) const {
    socket.SetCause(cause);
    return HandBackFor(kernel, need, reason);
  }
  // After a data call through the kernel, whose result is `count`.
  [[gnu::always_inline]] void AfterTcp(int64_t count, bool wrote) const {
    if (count > 0) {
      state::Connection& record = socket.record();
      state::Bump((wrote ? record.sent : record.received).traffic.tcp_bytes,
                  count);
      state::family::ReportTcp(record, wrote);
      if (wrote) {
        socket.trigger().CountWrite(count);
      } else {
        socket.trigger().CountRead();
        socket.unseen_waiter().OnRead();
      }
    } else if (count == -EAGAIN && !wrote) {
      socket.unseen_waiter().OnEmptyTcp();
    }
    if (socket.leased()) {
      // Our call may have been what kept a direction from switching.
      Advance(socket, /*check_tcp=*/count <= 0 && count != -EAGAIN);
    } else if (count > 0 && socket.trigger().Count(count)) {
      RequestUpgrade(socket);
    }
  }
  // See sharing.h. False if it waited, and is Closed() by now.
  [[nodiscard]] bool Claim() const {
    return !smcsock::Claim(socket) || !Closed();
  }
  // Like the socket's own, unless it is Closed().
  int TakeError() const {
    return socket.tcp().has_error() ? TakeErrorLocking() : 0;
  }
  void KeepError(int error) const;

  bool MayBlock() const {
    return (flags & MSG_DONTWAIT) == 0 && !socket.nonblocking();
  }
  void StopWaiting() { flags = (flags & ~MSG_WAITALL) | MSG_DONTWAIT; }
  // As the kernel does, reports bytes already moved rather than an error.
  int64_t Fail(int error) const {
    return total > 0 ? static_cast<int64_t>(total) : -error;
  }
  // The same for an error that we have taken from the socket.
  int64_t FailKeeping(int error) const {
    if (total > 0 && (error == ECONNRESET || error == ETIMEDOUT))
      KeepError(error);
    return Fail(error);
  }
  // The same for the error of a read in the kernel. Hold no lock.
  int64_t FailRead(int error) const;

  // Waits for the lease. Returns the call's result if that ends it; otherwise
  // the caller leaves its SignalDeferral, so that handlers run, and tries
  // again.
  template <typename Predicate>
  std::optional<int64_t> Wait(Socket::Side& side, Lease& lease, uint32_t epoch,
                              Predicate ready) {
    const Nanos timeout = side.timeout;
    // A peer can end every wait at once.
    if (retries > kMostRetries && deadline != 0 && TimeLeft(deadline) <= 0)
      return Fail(EAGAIN);
    if (deadline == 0) deadline = DeadlineAfter(timeout);
    waited = true;
    restarted = false;
    const Waited outcome = Await(lease, epoch, deadline, ready);
    if (outcome == Waited::kTimedOut) return Fail(EAGAIN);
    if (outcome == Waited::kLookAgain && !SignalDeferral::Signalled())
      return std::nullopt;
    // A socket with a timeout is never restarted.
    const bool restarts = SignalDeferral::Signalled() &&
                          SignalDeferral::Restarts() && timeout == kNever &&
                          total == 0;
    if (!restarts) return Fail(EINTR);
    restarted = true;
    return fd == number ? std::nullopt : std::optional(Fail(EBADF));
  }

  // One sendmsg or recvmsg that reaches this call's connection or else gives
  // EBADF. See Buffers::Transfer.
  int64_t Transfer(int64_t system_call, Buffers& buffers, size_t limit,
                   int message_flags, bool& whole) const;
  // Continues through TCP a call that has moved bytes already. A blocking
  // system call would restart after a signal, and begin its timeout afresh.
  // `attempt` does not block. Returns a count or -errno.
  int64_t Resume(int16_t events, absl::FunctionRef<int64_t()> attempt);
  // Starts the socket's timeout for `events`, if it has not started. Returns
  // whether the call may block.
  bool StartTimeout(int16_t events);

  Socket& socket;
  const uint32_t generation;
  const int number;  // The descriptor that the application gave.
  int fd;
  int flags;
  size_t total = 0;
  Nanos deadline = 0;          // Set by the first wait.
  Nanos queue_full_since = 0;  // Of the first full send queue that it met.
  // Looks at a lease, in a row, that have moved no byte.
  static constexpr int kMostRetries = 8;
  int retries = 0;
  bool waited = false;
  // By a signal, since its last wait. The kernel would have let go of the
  // socket, so a close ends the call.
  bool restarted = false;
  bool signalled = false;

 private:
  bool FindDescriptor();
  int TakeErrorLocking() const;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_CALL_H_
