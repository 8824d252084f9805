#include "smc/io/ring_read.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/socket/lease_slot.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using Path = Lease::Path;

// The writer can refill one piece while we copy the next.
constexpr size_t kRingPiece = 64 << 10;

// Why a look at the lease gave no more.
enum class Stop : uint8_t {
  kEmpty,
  kChanged,   // The lease must advance, and there may be more then.
  kShutDown,  // There will be nothing more to give.
  kFailed,    // With the error that the look has set.
};

bool IsPeek(const Call& call) { return (call.flags & MSG_PEEK) != 0; }

// Takes `size` bytes from `position` on. `consume` commits each piece.
template <typename Consume>
bool CopyFromRing(Call& call, const RingView& ring, uint64_t position,
                  size_t size, Buffers& buffers, Consume consume) {
  size = std::min({size, buffers.remaining(), ring.size});
  while (size > 0) {
    const size_t piece = std::min(size, kRingPiece);
    const Buffers before = buffers;
    if ((call.flags & MSG_TRUNC) != 0) [[unlikely]] {
      buffers.Skip(piece);
    } else {
      const Bytes first = ring.Span(position, piece);
      buffers.CopyIn(first);
      if (first.size() < piece)
        buffers.CopyIn(
            ring.Span(position + first.size(), piece - first.size()));
    }
    if (buffers.faulted()) return false;
    if (!IsPeek(call) && !consume(position, piece)) [[unlikely]] {
      buffers = before;
      return false;
    }
    position += piece;
    call.total += piece;
    size -= piece;
  }
  return true;
}

Stop ReadRing(Call& call, Lease& lease, Buffers& buffers) {
  Transport& transport = lease.transport();
  const size_t available = transport.Fetch(buffers.remaining());
  const auto consume = [&](uint64_t, size_t size) {
    return lease.Consume(size);
  };
  return CopyFromRing(call, transport.rx(), transport.consumed(), available,
                      buffers, consume)
             ? Stop::kEmpty
             : Stop::kChanged;
}

// Takes up to `size` bytes that TCP has at `offset`. Returns whether all came.
bool CopyFromTcp(Call& call, Lease& lease, uint64_t offset, size_t size,
                 Buffers& buffers, int& error) {
  const int64_t count = ReadTcpNow(call, buffers, size);
  if (count < 0 && count != -EAGAIN) error = static_cast<int>(-count);
  if (count <= 0) return false;
  call.total += count;
  if (!IsPeek(call)) lease.ConsumeFromTcp(offset, count);
  return static_cast<size_t>(count) == size;
}

// Leaves the first `size` bytes out of `stream`, and has the kernel leave out
// those of them that it has.
void SkipForPeek(const Call& call, StreamReader::Status& stream, size_t size) {
  const auto skip = [&size](size_t& part) {
    const size_t skipped = std::min(size, part);
    part -= skipped;
    size -= skipped;
    return skipped;
  };
  const size_t before_ring = skip(stream.before_ring);
  stream.position += skip(stream.in_ring);
  SetPeekOffset(call, before_ring + skip(stream.after_ring));
}

// A peek takes every part of the stream. A read takes one, and comes back.
Stop ReadParts(Call& call, Lease& lease, const StreamReader::Status& stream,
               Buffers& buffers, int& error) {
  if (stream.readable() == 0) {
    const bool shut_down = !stream.tcp_ended && lease.tx_ended() &&
                           sys::PollNow(call.fd, POLLRDHUP) == POLLRDHUP &&
                           !tcp::InputHasEnded(call.fd);
    return shut_down ? Stop::kShutDown : Stop::kEmpty;
  }
  const auto consume = [&](uint64_t position, size_t size) {
    return lease.ConsumeMerged(position, size);
  };
  bool more = true;
  if (stream.before_ring != 0) {
    more = CopyFromTcp(call, lease, stream.tcp_offset, stream.before_ring,
                       buffers, error) &&
           IsPeek(call);
  }
  if (more && stream.in_ring != 0) {
    more = CopyFromRing(call, lease.reader().ring(), stream.position,
                        stream.in_ring, buffers, consume) &&
           IsPeek(call);
  }
  // Until the ring has ended, it may gain bytes that come before these.
  if (more && buffers.remaining() != 0 && stream.before_ring == 0 &&
      stream.after_ring != 0 && stream.after_ring_is_next &&
      (stream.end_known || IsPeek(call))) {
    CopyFromTcp(call, lease, stream.tcp_offset, stream.after_ring, buffers,
                error);
  }
  return error != 0 ? Stop::kFailed : Stop::kChanged;
}

Stop ReadMerged(Call& call, Lease& lease, Buffers& buffers, int& error) {
  lease.events().Poll();
  StreamReader::Status stream = lease.reader().Update();
  if (stream.complete || stream.broken || stream.reset_due)
    return Stop::kChanged;
  const int signed_offset = PeekOffset(call);
  if (signed_offset < 0) return ReadParts(call, lease, stream, buffers, error);

  const auto offset = static_cast<size_t>(signed_offset);
  if (IsPeek(call)) {
    if (stream.tcp_ended && stream.readable() <= offset) return Stop::kShutDown;
    SkipForPeek(call, stream, offset);
  }
  const size_t before = call.total;
  const Stop stop = ReadParts(call, lease, stream, buffers, error);
  const size_t count = call.total - before;
  SetPeekOffset(
      call, IsPeek(call) ? offset + count : offset - std::min(offset, count));
  return stop;
}

// How many bytes a blocking read leaves where they are until all have come. A
// peek cannot be continued, and the kernel wakes nobody for less than
// SO_RCVLOWAT, so a read that had taken some could miss the rest.
size_t BytesToGather(const Call& call, const Buffers& buffers) {
  const size_t least =
      std::min(call.socket.tcp().low_water(), buffers.remaining());
  if (!IsPeek(call)) return call.total == 0 ? least : 1;
  return std::max(PeekOffset(call), 0) +
         ((call.flags & MSG_WAITALL) != 0 ? buffers.remaining() : least);
}

// Whether such a read has nothing more to wait for.
bool HasGathered(Lease& lease, size_t size) {
  return lease.CountUnread() >= size ||
         (!lease.steady() &&
          (lease.Readiness() & (POLLRDHUP | POLLPRI | kAlwaysReported)) != 0);
}

// Returns as ReadFromLease does.
std::optional<int64_t> Gather(Call& call, Lease& lease, size_t size,
                              uint32_t epoch) {
  if (lease.alerted()) Advance(call.socket);
  const std::optional<int64_t> result = call.Wait(
      call.socket.rx(), lease, epoch, [&] { return HasGathered(lease, size); });
  if ((!result && !call.restarted) || lease.CountUnread() == 0) return result;
  // A timeout or a signal ends it with what there is.
  call.StopWaiting();
  return std::nullopt;
}

// The rest of a read that has found the ring empty or the lease changing.
std::optional<int64_t> RetryOrWait(Call& call, Lease& lease, Buffers& buffers,
                                   Stop stop, uint32_t epoch) {
  if (stop != Stop::kEmpty || !lease.steady()) {
    Advance(call.socket, /*check_tcp=*/lease.rx_path() == Path::kRing &&
                             !lease.alerted() &&
                             sys::PollNow(call.fd, POLLIN) != 0);
  }
  // A peek cannot go on from where it is.
  if (buffers.remaining() == 0 || (call.total > 0 && IsPeek(call))) {
    return call.total;
  }
  // A short read tells an edge-triggered caller that nothing is left, so look
  // at the next part of the stream too. A peer can keep making it seem that
  // there is one, and must not hold up the call that way.
  const bool may_retry =
      ++call.retries <= Call::kMostRetries || lease.rx_path() == Path::kKernel;
  if (may_retry && (stop != Stop::kEmpty || lease.epoch() != epoch)) {
    return std::nullopt;
  }
  if (IsSatisfied(call, buffers)) return call.total;
  if (!call.MayBlock()) {
    lease.events().PollLocking();
    const bool news = lease.alerted() || (lease.rx_path() == Path::kRing &&
                                          lease.transport().Known() != 0);
    if (may_retry && news) return std::nullopt;
    UnseenWaiter& waiter = call.socket.unseen_waiter();
    if (lease.rx_path() != Path::kRing || lease.tail_only()) {
      waiter.OnEmptyTcp();
    } else if (waiter.watching()) {
      waiter.OnEmptyRing(lease.transport().consumed(), Now());
    }
    return call.Fail(EAGAIN);
  }
  return call.Wait(call.socket.rx(), lease, epoch,
                   [&lease] { return lease.CanRead(); });
}

}  // namespace

int PeekOffset(const Call& call) {
  return call.socket.tcp().has_peek_offset()
             ? sys::GetIntOption(call.fd, SOL_SOCKET, SO_PEEK_OFF)
             : -1;
}

void SetPeekOffset(const Call& call, size_t offset) {
  sys::SetIntOption(call.fd, SOL_SOCKET, SO_PEEK_OFF, static_cast<int>(offset));
}

bool IsSatisfied(const Call& call, const Buffers& buffers) {
  return buffers.remaining() == 0 ||
         (call.total >= call.socket.tcp().low_water() &&
          (call.flags & MSG_WAITALL) == 0);
}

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

std::optional<int64_t> ReadFromLease(Call& call, Buffers& buffers) {
  const SignalDeferral deferral;
  std::shared_ptr<Lease> held;
  int error = 0;
  Stop stop = Stop::kEmpty;
  uint32_t epoch = 0;
  size_t to_gather = 0;
  {
    const Lock lock(call.socket.rx().mutex);
    Lease* lease = call.socket.lease();
    if (lease == nullptr || lease->rx_path() == Path::kKernel ||
        call.Closed()) {
      return std::nullopt;
    }
    epoch = lease->epoch();
    const size_t before = call.total;
    const size_t wanted = BytesToGather(call, buffers);
    if (wanted > 1 && call.MayBlock() && !HasGathered(*lease, wanted))
        [[unlikely]] {
      to_gather = wanted;
    } else if (lease->steady()) [[likely]] {
      stop = ReadRing(call, *lease, buffers);
      if (stop == Stop::kEmpty && lease->steady() && IsSatisfied(call, buffers))
          [[likely]] {
        return call.total;
      }
    } else if (lease->ReadsRingOnly()) {
      stop = ReadRing(call, *lease, buffers);
    } else {
      stop = ReadMerged(call, *lease, buffers, error);
    }
    if (call.total != before) call.retries = 0;
    held = lease->shared_from_this();
  }
  if (buffers.faulted()) return call.Fail(EFAULT);
  if (to_gather != 0) return Gather(call, *held, to_gather, epoch);
  if (stop == Stop::kShutDown) return call.total;
  if (error == EBADF && call.Closed()) return std::nullopt;
  if (stop == Stop::kFailed) return call.FailRead(error);
  return RetryOrWait(call, *held, buffers, stop, epoch);
}

}  // namespace smcsock
