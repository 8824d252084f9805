#include <algorithm>
#include <cerrno>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/blocked_call.h"
#include "smc/io/call.h"
#include "smc/io/ring_read.h"
#include "smc/io/transfer.h"
#include "smc/tcp/served.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

// A hand-back may leave fewer bytes than SO_RCVLOWAT in the kernel. A blocking
// recvmsg would take them, and then be woken only by as many again as the mark.
void AwaitLowWater(Call& call, size_t least) {
  const auto look = [&]() -> int64_t {
    const auto unread = static_cast<size_t>(tcp::Unread(call.fd));
    const bool enough = unread == 0 || unread >= least ||
                        sys::PollNow(call.fd, POLLIN | POLLPRI) != 0;
    return enough ? 0 : -EAGAIN;
  };
  if (call.Resume(POLLIN | POLLPRI, look) != 0) call.StopWaiting();
}

int64_t ReadFirstFromTcp(Call& call, Buffers& buffers) {
  // A peek cannot be continued, so the kernel must do its waiting.
  const bool peeks = (call.flags & MSG_PEEK) != 0;
  const size_t least =
      std::min(call.socket.tcp().low_water(), buffers.remaining());
  if (least > 1 && !peeks) AwaitLowWater(call, least);
  bool whole = false;
  const int64_t count =
      call.Transfer(SYS_recvmsg, buffers, SIZE_MAX,
                    peeks ? call.flags : call.flags & ~MSG_WAITALL, whole);
  // The kernel gives less only if a signal or a timeout has ended the call.
  if (count > 0 && static_cast<size_t>(count) < least) call.StopWaiting();
  return count;
}

// The next part of a read that began on a lease.
int64_t ContinueOnTcp(Call& call, Buffers& buffers) {
  if (call.total == 0) return ReadFirstFromTcp(call, buffers);
  const auto read = [&] { return ReadTcpNow(call, buffers, SIZE_MAX); };
  return IsSatisfied(call, buffers) ? read()
                                    : call.Resume(POLLIN | POLLPRI, read);
}

// An empty recv waits for input all the same, which a peek at one byte does for
// it. That must leave SO_PEEK_OFF as it was, and obey it only for a peek.
int64_t ReceiveNothing(Call call, KernelCall kernel) {
  const int offset = PeekOffset(call);
  const int skipped = (call.flags & MSG_PEEK) != 0 ? std::max(offset, 0) : 0;
  if (CountUnread(call, [] { return 0; }) > skipped) return 0;
  if (offset >= 0) SetPeekOffset(call, skipped);
  const auto restore = [&] {
    if (offset >= 0 && !call.Closed()) SetPeekOffset(call, offset);
  };
  const absl::Cleanup on_return = restore;
  const OnJump on_jump(restore);
  char byte = 0;
  call.flags = (call.flags & ~MSG_WAITALL) | MSG_PEEK;
  return std::min<int64_t>(0, Receive(call, {&byte, 1}, kernel));
}

}  // namespace

int64_t Receive(Call call, Buffers buffers, KernelCall kernel) {
  Socket& socket = call.socket;
  const int flags = call.flags;
  if (const int rare = flags & ~served::kReceiveFlags) [[unlikely]] {
    // These two do not read the stream.
    if ((rare & (MSG_OOB | MSG_ERRQUEUE)) != 0) return kernel();
    return ReceiveByKernel(
        call, buffers, kernel,
        state::Cause::Of(state::Cause::Kind::kReceiveFlags, rare));
  }
  BlockedCall blocked(socket);
  for (;;) {
    if (socket.rx().gate.closed()) {
      if (buffers.remaining() == 0) [[unlikely]] {
        return ReceiveNothing(call, kernel);
      }
      if (call.MayBlock()) blocked.Count();
      if (const auto result = ReadFromLease(call, buffers)) return *result;
      if (call.Closed() && !call.Follow()) return call.AfterClose(kernel);
      continue;
    }
    if (!call.Claim() && !call.Follow()) return call.Fail(EBADF);
    Gate::Pass pass(socket.rx().gate);
    if (!pass) continue;
    const bool by_kernel = !call.bound() && call.flags == flags;
    const int64_t count = pass.Use(
        [&] { return by_kernel ? kernel() : ContinueOnTcp(call, buffers); });
    if (call.Follow() && count == -EBADF) continue;
    if (socket.generation() != call.generation) {
      return count < 0 ? call.Fail(static_cast<int>(-count))
                       : call.total + count;
    }
    if (count <= 0) return EndTcpRead(call, buffers, count);
    call.total += count;
    if ((flags & MSG_PEEK) != 0) return static_cast<int64_t>(call.total);
    call.AfterTcp(count, false);
    if (by_kernel || IsSatisfied(call, buffers)) {
      return static_cast<int64_t>(call.total);
    }
  }
}

int64_t ReceiveByKernel(const Call& call, const Buffers& buffers,
                        KernelCall kernel, state::Cause cause) {
  const int64_t count = call.HandBackFor(cause, kernel);
  if (count < 0) return call.FailRead(static_cast<int>(-count));
  return count > 0 || buffers.remaining() == 0 ? count : -call.TakeError();
}

int64_t EndTcpRead(const Call& call, Buffers buffers, int64_t result) {
  const bool was_leased = call.socket.leased();
  call.AfterTcp(result, false);
  if (result < 0) return call.FailRead(static_cast<int>(-result));
  if (call.total > 0) return static_cast<int64_t>(call.total);
  if (buffers.remaining() == 0) return 0;
  // The lease may just have turned this end of stream into a reset.
  if (was_leased && (sys::PollNow(call.fd, 0) & POLLERR) != 0) {
    const int64_t again = ReadTcpNow(call, buffers, SIZE_MAX);
    if (again == -EBADF) return 0;
    if (again < 0) return call.FailRead(static_cast<int>(-again));
    if (again > 0) return again;
  }
  return -call.TakeError();
}

int64_t CountUnread(const Call& call, KernelCall kernel) {
  Socket& socket = call.socket;
  if (!call.Claim()) return -EBADF;
  if (!socket.rx().gate.closed()) return kernel();
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || lease->rx_path() == Lease::Path::kKernel ||
      call.Closed())
    return kernel();
  lease->events().PollLocking();
  return static_cast<int64_t>(lease->CountUnread());
}

int UnreadHint(const Call& call) {
  bool steady = false;
  {
    const SignalDeferral deferral;
    const Lock lock(call.socket.rx().mutex);
    steady = call.socket.lease() != nullptr && call.socket.lease()->steady();
  }
  // In this order, since no bytes follow the end.
  const bool ended = !steady && tcp::InputHasEnded(call.fd);
  const auto count = static_cast<int>(std::max<int64_t>(
      CountUnread(call, [&] { return tcp::Unread(call.fd); }), 0));
  if (!ended) return count;
  // A FIN counts as a byte. After a reset, too, the answer is never 0.
  const bool reset = (sys::PollNow(call.fd, 0) & POLLERR) != 0;
  return reset ? std::max(count, 1) : count + 1;
}

int64_t AtUrgentMark(const Call& call, KernelCall kernel) {
  const int64_t at_mark = kernel();
  // Bytes that the writer has left in the ring come before the mark.
  return at_mark > 0 && CountUnread(call, [] { return 0; }) > 0 ? 0 : at_mark;
}

}  // namespace smcsock
