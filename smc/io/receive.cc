#include <algorithm>
#include <cerrno>
#include <optional>

#include "base/sys.h"
#include "smc/io/call.h"
#include "smc/io/transfer.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using Path = Lease::Path;

// Long enough for a writer that has lost its core between the cut and the
// re-send.
constexpr int kResendWaitMs = 250;
// The writer can refill one piece while we copy the next.
constexpr size_t kRingPiece = 64 << 10;

// Why a look at the lease gave no more.
enum class Stop : uint8_t {
  kEmpty,
  kChanged,    // The lease must advance.
  kTcpEnd,     // On the counted path.
  kResending,  // Bytes that were readable are on their way through TCP.
};

Stop Drain(Call& call, Lease& lease, Buffers& buffers) {
  size_t available = lease.Fetch(buffers.remaining());
  const bool peek = (call.flags & MSG_PEEK) != 0;
  uint64_t position = lease.consumed();
  available = std::min({available, buffers.remaining(), lease.rx_size()});
  while (available > 0) {
    const size_t size = std::min(available, kRingPiece);
    const Buffers before = buffers;
    if ((call.flags & MSG_TRUNC) != 0) [[unlikely]] {
      buffers.Skip(size);
    } else {
      const Bytes first = lease.RxSpan(position, size);
      buffers.CopyIn(first);
      if (first.size() < size)
        buffers.CopyIn(lease.RxSpan(0, size - first.size()));
    }
    if (!peek) {
      if (!lease.Take(size)) [[unlikely]] {
        buffers = before;
        return Stop::kChanged;
      }
      CountRingBytes(lease, call.socket.record().received, size);
      lease.MarkActive();
    }
    position += size;
    call.total += size;
    available -= size;
  }
  return Stop::kEmpty;
}

// Reads what TCP has now. The kernel stops a read at the urgent mark only if
// that system call has bytes, so a call that has them from before must look for
// itself. It then gets EINTR, which ends it with those bytes.
int64_t ReadTcpNow(const Call& call, Buffers& buffers, size_t limit) {
  const tcp::Input input =
      call.total > 0 ? tcp::NextInput(call.fd) : tcp::Input::kBytesOrEnd;
  if (input == tcp::Input::kUrgentMark) return -EINTR;
  if (input == tcp::Input::kNothing) return call.Closed() ? -EBADF : -EAGAIN;
  bool whole = false;
  return call.Transfer(SYS_recvmsg, buffers, limit,
                       MSG_DONTWAIT | (call.flags & (MSG_PEEK | MSG_TRUNC)),
                       whole);
}

// Sets `error` if the socket has one.
Stop ReadCounted(Call& call, Lease& lease, Buffers& buffers, int& error) {
  const size_t limit = lease.CountedLimit();
  if (limit == 0) return Stop::kEmpty;
  const int64_t count = ReadTcpNow(call, buffers, limit);
  if (count == 0) return Stop::kTcpEnd;
  if (count == -EAGAIN) {
    return lease.TakeResendWait() ? Stop::kResending : Stop::kEmpty;
  }
  if (count < 0) {
    error = static_cast<int>(-count);
    return Stop::kEmpty;
  }
  call.total += count;
  if ((call.flags & MSG_PEEK) == 0) {
    lease.OnCountedRead(count);
    state::Bump(call.socket.record().received.traffic.tcp_bytes, count);
  } else if (lease.StartOffset() &&
             lease.CountedLimit() == static_cast<size_t>(count)) {
    // A peek never moves on to the ring, so it must look there now.
    Drain(call, lease, buffers);
  }
  return Stop::kChanged;
}

void AwaitResend(int fd) {
  pollfd entry{.fd = fd, .events = POLLIN};
  sys::Call(SYS_poll, &entry, 1, kResendWaitMs);
}

bool Satisfied(const Call& call, const Buffers& buffers) {
  return buffers.remaining() == 0 ||
         (call.total > 0 && (call.flags & MSG_WAITALL) == 0);
}

// The part of a read that has found the ring empty or the lease changing.
std::optional<int64_t> Persist(Call& call, Lease& lease, Buffers& buffers,
                               Stop stop, uint32_t epoch) {
  Socket& socket = call.socket;
  if (stop == Stop::kResending) AwaitResend(call.fd);
  if (stop == Stop::kTcpEnd) {
    const Socket::Locked locked(socket);
    lease.OnTcpEnd();
  } else if (stop != Stop::kEmpty || !lease.steady()) {
    socket.Advance(/*check_tcp=*/stop == Stop::kEmpty && !lease.alerted() &&
                   sys::PollNow(call.fd, POLLIN) != 0);
  }
  // A peek cannot go on from where it is.
  if (buffers.remaining() == 0 ||
      (call.total > 0 && (call.flags & MSG_PEEK) != 0)) {
    return call.total;
  }
  // A short read tells an edge-triggered caller that nothing is left, so look
  // at the next segment of the stream too.
  if (stop != Stop::kEmpty || lease.epoch() != epoch) return std::nullopt;
  if (Satisfied(call, buffers)) return call.total;
  if (!call.MayBlock()) {
    lease.link().PollLocking();
    if (lease.alerted() ||
        (lease.rx_path() == Path::kRing && lease.Known() != 0)) {
      return std::nullopt;
    }
    return call.Fail(EAGAIN);
  }
  return call.Wait(socket.rx(), lease, epoch,
                   [&lease] { return lease.CanRead(); });
}

// Returns the call's result, or null to start over.
std::optional<int64_t> ReceiveOnLease(Call& call, Buffers& buffers) {
  const SignalDeferral deferral;
  std::shared_ptr<Lease> held;
  int error = 0;
  Stop stop = Stop::kEmpty;
  uint32_t epoch = 0;
  {
    const Lock lock(call.socket.rx().mutex);
    Lease* lease = call.socket.lease();
    if (lease == nullptr || lease->rx_path() == Path::kKernel ||
        call.Closed()) {
      return std::nullopt;
    }
    if (lease->rx_path() == Path::kRing) [[likely]] {
      stop = Drain(call, *lease, buffers);
      if (stop == Stop::kEmpty && lease->steady() && Satisfied(call, buffers))
          [[likely]] {
        return call.total;
      }
    } else if (lease->rx_path() == Path::kCounted) {
      stop = ReadCounted(call, *lease, buffers, error);
    }
    held = lease->shared_from_this();
    epoch = lease->epoch();
  }
  if (error != 0) return call.FailKeeping(error);
  return Persist(call, *held, buffers, stop, epoch);
}

// The next part of a read that began on a lease.
int64_t ContinueOnTcp(Call& call, Buffers& buffers) {
  if (call.total == 0) {
    bool whole = false;
    return call.Transfer(SYS_recvmsg, buffers, SIZE_MAX,
                         call.flags & ~MSG_WAITALL, whole);
  }
  const auto read = [&] { return ReadTcpNow(call, buffers, SIZE_MAX); };
  return Satisfied(call, buffers) ? read()
                                  : call.Resume(POLLIN | POLLPRI, read);
}

}  // namespace

int64_t Receive(Call call, Buffers buffers, KernelCall kernel) {
  constexpr int kPeekAll = MSG_PEEK | MSG_WAITALL;
  Socket& socket = call.socket;
  const int flags = call.flags;
  if ((flags & (MSG_OOB | MSG_ERRQUEUE)) != 0) [[unlikely]] {
    return kernel();
  }
  if ((flags & kPeekAll) == kPeekAll) [[unlikely]] {
    return call.HandBackFor(kernel);
  }
  for (;;) {
    if (socket.rx().gate.closed()) {
      // An empty recv waits for input all the same.
      if (buffers.remaining() == 0) [[unlikely]] {
        char byte = 0;
        call.flags = (flags & ~MSG_WAITALL) | MSG_PEEK;
        return std::min<int64_t>(0, Receive(call, {&byte, 1}, kernel));
      }
      if (const auto result = ReceiveOnLease(call, buffers)) return *result;
      if (call.Closed()) return call.AfterClose(kernel);
      continue;
    }
    if (!call.Claim()) return call.Fail(EBADF);
    Gate::Pass pass(socket.rx().gate);
    if (!pass) continue;
    const bool by_kernel = !call.bound();
    const int64_t count = pass.Use(
        [&] { return by_kernel ? kernel() : ContinueOnTcp(call, buffers); });
    if (socket.generation() != call.generation) {
      return count < 0 ? call.Fail(static_cast<int>(-count))
                       : call.total + count;
    }
    const bool was_leased = socket.leased();
    if ((flags & MSG_PEEK) == 0 || count <= 0) call.AfterTcp(count, false);
    if (count < 0) return call.FailKeeping(static_cast<int>(-count));
    call.total += count;
    if (count > 0 && !by_kernel && !Satisfied(call, buffers)) continue;
    if (call.total > 0) return static_cast<int64_t>(call.total);
    if (buffers.remaining() == 0) return 0;
    // The lease may just have turned this end of stream into a reset.
    if (was_leased && (sys::PollNow(call.fd, 0) & POLLERR) != 0) {
      const int64_t again = ReadTcpNow(call, buffers, SIZE_MAX);
      return again == -EBADF ? 0 : again;
    }
    return -call.TakeError();
  }
}

int64_t CountUnread(const Call& call, KernelCall kernel) {
  Socket& socket = call.socket;
  if (!call.Claim()) return -EBADF;
  while (socket.rx().gate.closed()) {
    const SignalDeferral deferral;
    for (int look = 0; look < 2; ++look) {
      bool resending = false;
      {
        const Lock lock(socket.rx().mutex);
        Lease* lease = socket.lease();
        if (lease == nullptr || call.Closed()) return kernel();
        lease->link().PollLocking();
        if (lease->steady()) return static_cast<int64_t>(lease->Available());
        resending = lease->TakeResendWait();
        if (look > 0 && !resending) return lease->CountUnread(kernel());
      }
      if (resending) AwaitResend(socket.fd());
      socket.Advance();
    }
  }
  return kernel();
}

int64_t AtUrgentMark(const Call& call, KernelCall kernel) {
  const int64_t at_mark = kernel();
  // Bytes that the writer has left in the ring come before the mark.
  return at_mark > 0 && CountUnread(call, [] { return 0; }) > 0 ? 0 : at_mark;
}

}  // namespace smcsock
