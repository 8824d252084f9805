#include "smc/io/ring_write.h"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <type_traits>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "base/timing.h"
#include "smc/io/pipe.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"
#include "smc/wait/await.h"

namespace smcsock {
namespace {

using Path = Lease::Path;

// The reader can start on one piece while we copy the next.
constexpr size_t kRingPiece = 64 << 10;

// What a write does once it can put no more into the ring.
enum class Next : uint8_t {
  kAwaitTurn,
  kAdvance,
  kResendLastWrite,
  kAwaitResend,
  kWriteOn,  // The ring has grown.
  kSwapRing,
  kHandBack,
  kWaitBriefly,  // Where TCP would not have waited, so that nothing ends it.
  kWaitAsOnTcp,
  kRefuse,
};

// Fills the next `size` bytes of free space. Returns the count, or -errno.
template <typename Source>
int64_t CopyToRing(const Transport& transport, Source& source, size_t size) {
  const MutableBytes first = transport.Reserve(size);
  const int64_t copied = source.CopyOut(first);
  if (copied <= 0 || first.size() == size || source.remaining() == 0) {
    return copied;
  }
  return copied + std::max<int64_t>(source.CopyOut(transport.Reserve(
                                        size - first.size(), first.size())),
                                    0);
}

// A file may be slow, or another splice may hold a pipe's lock, and the
// progress thread and fork need the socket's. The ring may end meanwhile.
template <typename Source>
int64_t CopyWithoutLock(Call& call, Lease& lease, Source& source,
                        size_t size) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  call.socket.tx().mutex.unlock();
  const int64_t copied = CopyToRing(lease.transport(), source, size);
  call.socket.tx().mutex.lock();
  return copied;
}

// A pipe cannot take back `size` bytes that the ring will not carry after all.
void KeepUncommitted(const Transport& transport, PipePart& part, size_t size) {
  static_assert(kRingPiece <= PipeBuffer::kSize);
  const Bytes first = transport.tx().Span(transport.produced(), size);
  part.Keep(first);
  part.Keep(transport.tx().Span(transport.produced() + first.size(),
                                size - first.size()));
}

// Under the send lock. Writes what fits, and returns 0 or a file's -errno.
template <typename Source>
int64_t Fill(Call& call, Lease& lease, Source& source,
             WriteTurn::Writer& writer) {
  constexpr bool kIsPipe = std::is_same_v<Source, PipePart>;
  Transport& transport = lease.transport();
  while (source.remaining() > 0 && lease.TakesWrites()) {
    if (transport.Room() < source.remaining()) lease.events().Poll();
    const size_t size =
        std::min({transport.Room(), source.remaining(), kRingPiece});
    // A short record goes in whole, so that it needs no turn.
    if (size == 0 ||
        (call.total == 0 && transport.Room() < source.remaining() &&
         source.remaining() <= transport.useful_room())) {
      break;
    }
    const Source before = source;
    int64_t copied = 0;
    bool usable = true;
    if constexpr (std::is_same_v<Source, Buffers>) {
      copied = CopyToRing(transport, source, size);
    } else {
      if (!writer.TryTake()) break;
      copied = CopyWithoutLock(call, lease, source, size);
      usable = lease.TakesWrites() && (kIsPipe || !call.Closed());
    }
    if (copied < 0) return copied;
    if (copied == 0) break;
    if (!usable || !lease.Commit(copied, (call.flags & MSG_MORE) != 0))
        [[unlikely]] {
      if constexpr (kIsPipe) {
        KeepUncommitted(transport, source, copied);
      } else {
        source = before;
      }
      break;
    }
    call.total += copied;
  }
  return 0;
}

// Whether it is the link's send queue that is full, and not for long yet.
bool MayAwaitAdapter(Call& call, const Transport& transport, Nanos now) {
  const Nanos full_since = transport.queue_full_since();
  if (full_since == 0) return false;
  if (call.queue_full_since == 0) call.queue_full_since = full_since;
  return now - call.queue_full_since < timing::kFullSendQueue;
}

// Under the send lock. See PushBack. Sets `until` for kWaitBriefly.
Next OnFullRing(Call& call, Lease& lease, size_t remaining, Nanos& until) {
  const Transport& transport = lease.transport();
  state::Bump(call.socket.record().sent.ring_full_stalls);
  if (lease.CanGrow() && !transport.congested()) {
    Trigger& trigger = call.socket.trigger();
    trigger.Outgrew(transport.tx().size, call.total + remaining);
    if (!lease.GrowsInPlace()) return Next::kSwapRing;
    if (lease.Grow(trigger.WantedRingSize(), remaining)) return Next::kWriteOn;
  }
  PushBack& push_back = lease.push_back();
  const Nanos now = Now();
  if (!push_back.as_on_tcp() && MayAwaitAdapter(call, transport, now)) {
    // Once the queue has room, it may be the ring that has none.
    until = now + timing::kFullRingNonblocking;
    return Next::kWaitBriefly;
  }
  if (!push_back.has_been_full() && tcp::HasBacklog(call.fd)) {
    push_back.OnBacklog();
  }
  push_back.NoteConsumed(transport.consumed());
  push_back.OnFull(now, transport.produced(), transport.acknowledged(),
                   transport.tx().size);
  const Nanos waited = now - push_back.last_progress();
  if (push_back.as_on_tcp()) {
    if (call.MayBlock()) return Next::kWaitAsOnTcp;
    // The progress thread may get no time beside a caller that never sleeps.
    return waited > timing::kStall ? Next::kHandBack : Next::kRefuse;
  }
  const Nanos patience = push_back.reader_is_emptying() ? timing::kEmptyingRing
                                                        : timing::kFullRing;
  if (waited >= patience) return Next::kHandBack;
  if (!call.MayBlock() && push_back.reader_is_emptying() &&
      (call.total > 0 || !lease.Writable())) {
    push_back.OnRefused(transport.produced());
    return Next::kRefuse;
  }
  until = push_back.last_progress() +
          (call.MayBlock() ? patience : timing::kFullRingNonblocking);
  return now < until ? Next::kWaitBriefly : Next::kHandBack;
}

std::optional<int64_t> WaitAsOnTcp(Call& call, Lease& lease, uint32_t epoch) {
  if (!call.MayBlock()) return call.Fail(EAGAIN);
  if (call.signalled) return call.Fail(EINTR);
  return call.Wait(call.socket.tx(), lease, epoch, [&lease] {
    return lease.tx_path() == Path::kRing && lease.HasUsefulRoom();
  });
}

}  // namespace

template <typename Source>
std::optional<int64_t> WriteToRing(Call& call, Source& source,
                                   WriteTurn::Writer& writer) {
  const SignalDeferral deferral;
  Socket& socket = call.socket;
  std::shared_ptr<Lease> lease;
  uint32_t epoch = 0;
  Nanos until = 0;
  Next next{};
  {
    const Lock lock(socket.tx().mutex);
    if (socket.lease() == nullptr ||
        socket.lease()->tx_path() == Path::kKernel || call.Closed()) {
      return std::nullopt;
    }
    Lease& current = *socket.lease();
    if constexpr (!std::is_same_v<Source, Buffers>) lease = socket.slot().lease;
    const size_t before = call.total;
    if (!writer.must_wait()) [[likely]] {
      if (const int64_t error = Fill(call, current, source, writer)) {
        return call.Fail(static_cast<int>(-error));
      }
    }
    if constexpr (std::is_same_v<Source, PipePart>) {
      // Neither a wait nor an error may come before those bytes are sent.
      if (!source.taken().empty()) return std::nullopt;
      if (source.remaining() == 0 && call.total == 0) return std::nullopt;
    }
    if (call.total != before) call.retries = 0;
    const bool unsettled =
        call.total != before && current.transport().ReaderMayHaveLeft();
    if (source.remaining() == 0 && !unsettled) [[likely]] {
      return call.total;
    }
    if (current.finished()) return std::nullopt;
    lease = current.shared_from_this();
    epoch = lease->epoch();
    next = unsettled                           ? Next::kResendLastWrite
           : writer.must_wait()                ? Next::kAwaitTurn
           : lease->tx_path() == Path::kPaused ? Next::kAwaitResend
           : !lease->TakesWrites()
               ? Next::kAdvance
               : OnFullRing(call, *lease, source.remaining(), until);
    const bool as_on_tcp =
        next == Next::kWaitAsOnTcp || next == Next::kAwaitResend;
    if (as_on_tcp) {
      writer.Release();
    } else if (call.total > 0 && next != Next::kRefuse) {
      writer.TryTake();
    }
  }
  call.signalled |= call.total > 0 && SignalDeferral::Signalled();

  switch (next) {
    case Next::kAwaitTurn:
      writer.Wait();
      break;
    case Next::kAdvance:
      Advance(socket);
      // A peer can keep raising alerts, so the lease ends if it does.
      if (++call.retries > Call::kMostRetries) {
        BeginHandBack(socket, Socket::Need::kEndLazily,
                      Reason::kPeerMisbehaved);
      }
      break;
    case Next::kResendLastWrite:
      ResendLastWrite(socket);
      if (source.remaining() == 0) return call.total;
      break;
    case Next::kAwaitResend:
      Advance(socket);
      epoch = lease->epoch();
      if (lease->tx_path() != Path::kPaused) break;
      return WaitAsOnTcp(call, *lease, epoch);
    case Next::kWriteOn:
      break;
    case Next::kSwapRing:
      BeginHandBack(socket, Socket::Need::kEndLazily, Reason::kResizing);
      break;
    case Next::kHandBack:
      BeginHandBack(socket, Socket::Need::kEndLazily, Reason::kRingFull);
      break;
    case Next::kWaitBriefly:
      // A signal ends each wait at once, until the deferral is over.
      if (Await(*lease, epoch, until, [&] { return lease->HasUsefulRoom(); }) ==
          Waited::kInterrupted) {
        sys::Call(SYS_sched_yield);
      }
      break;
    case Next::kWaitAsOnTcp:
      return WaitAsOnTcp(call, *lease, epoch);
    case Next::kRefuse:
      return call.Fail(EAGAIN);
  }
  return std::nullopt;
}

template std::optional<int64_t> WriteToRing(Call&, Buffers&,
                                            WriteTurn::Writer&);
template std::optional<int64_t> WriteToRing(Call&, PipePart&,
                                            WriteTurn::Writer&);
template std::optional<int64_t> WriteToRing(Call&, FilePart&,
                                            WriteTurn::Writer&);

}  // namespace smcsock
