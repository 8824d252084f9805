#include <fcntl.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "base/mapping.h"
#include "base/sys.h"
#include "smc/io/call.h"
#include "smc/io/transfer.h"

namespace smcsock {
namespace {

using Path = Lease::Path;

// None of these asks for anything that a ring does not give.
constexpr int kRingFlags = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE | MSG_EOR |
                           MSG_DONTROUTE | MSG_CONFIRM | MSG_WAITALL;
// A longer write goes to TCP in pieces, between which it may switch to a ring.
constexpr size_t kTcpPiece = 256 << 10;
// The reader can start on one piece while we copy the next.
constexpr size_t kRingPiece = 64 << 10;

// Copies what fits. Returns 0, or -errno from reading a file.
template <typename Source>
int64_t Fill(Call& call, Lease& lease, Source& source) {
  while (source.remaining() > 0) {
    if (lease.Room() < source.remaining()) lease.link().Poll();
    const size_t size =
        std::min({lease.Room(), source.remaining(), kRingPiece});
    if (size == 0) break;
    const Source before = source;
    const MutableBytes first = lease.TxSpan(lease.produced(), size);
    int64_t copied = source.CopyOut(first);
    if (copied <= 0) return copied;
    if (first.size() < size && source.remaining() > 0) {
      copied += std::max<int64_t>(
          source.CopyOut(lease.TxSpan(0, size - first.size())), 0);
    }
    if (!lease.Commit(copied)) [[unlikely]] {
      source = before;
      break;
    }
    call.total += copied;
    CountRingBytes(lease, call.socket.record().sent, copied);
    lease.MarkActive();
  }
  return 0;
}

// Returns the call's result, or null to start over.
template <typename Source>
std::optional<int64_t> SendOnLease(Call& call, Source& source) {
  const SignalDeferral deferral;
  Socket& socket = call.socket;
  std::shared_ptr<Lease> held;
  uint32_t epoch = 0;
  bool unsettled = false;
  {
    const Lock lock(socket.tx().mutex);
    Lease* lease = socket.lease();
    if (lease == nullptr || lease->tx_path() == Path::kKernel ||
        call.Closed()) {
      return std::nullopt;
    }
    const auto disturbed = [lease] {
      return lease->alerted() || lease->ReaderHasCut();
    };
    if (lease->tx_path() == Path::kRing && !disturbed()) [[likely]] {
      if (const int64_t error = Fill(call, *lease, source)) {
        return call.Fail(static_cast<int>(-error));
      }
    }
    // After a cut, the bytes are not sent until we have re-sent them.
    unsettled = disturbed();
    if (source.remaining() == 0 && !unsettled) [[likely]] {
      return call.total;
    }
    held = lease->shared_from_this();
    epoch = lease->epoch();
  }

  Lease& lease = *held;
  if (unsettled) {
    socket.Advance();
    return source.remaining() == 0 ? std::optional<int64_t>(call.total)
                                   : std::nullopt;
  }
  if (lease.tx_path() == Path::kRing) {
    lease.link().PollLocking();
    if (lease.Room() > 0) return std::nullopt;
    state::Bump(socket.record().sent.ring_full_stalls);
    // A small ring never pushes back where TCP would not have.
    if (lease.CanGrow() && lease.link().HasRoom()) {
      socket.trigger().Outgrew(lease.tx_size(),
                               call.total + source.remaining());
      socket.BeginHandBack(Socket::Need::kEndLazily, Reason::kResizing);
      return std::nullopt;
    }
  }
  if (!call.MayBlock()) return call.Fail(EAGAIN);
  return call.Wait(socket.tx(), lease, epoch, [&lease] {
    return lease.tx_path() == Path::kRing && lease.Writable();
  });
}

// What a write keeps between its pieces on TCP.
struct Pieces {
  size_t limit = 0;
  int flags = 0;
  bool whole = false;  // Whether all of the last one went.
  // No other thread can close the descriptor during the call.
  const bool sole_thread = __libc_single_threaded != 0;
  Mapping file_copy;
};

bool WorthSplitting(Call& /*call*/, Buffers& /*buffers*/, Pieces& /*pieces*/) {
  return true;
}

// Only an upgrade makes up for pieces that have to be copied.
bool WorthSplitting(Call& call, FilePart& /*part*/, Pieces& pieces) {
  return pieces.sole_thread || call.socket.trigger().expects_upgrade() ||
         !call.StartTimeout(POLLOUT);
}

int64_t SendPiece(Call& call, Buffers& buffers, Pieces& pieces) {
  return call.Transfer(SYS_sendmsg, buffers, pieces.limit, pieces.flags,
                       pieces.whole);
}

// sendfile has no header that close could spoil. So once the call is bound, it
// is made under the lock, or not at all if it might block there.
int64_t SendPiece(Call& call, FilePart& part, Pieces& pieces) {
  if (!call.bound()) return part.SendTo(call.fd, pieces.limit, pieces.whole);
  if (!pieces.sole_thread && call.StartTimeout(POLLOUT)) {
    return part.SendCopy(pieces.file_copy, [&](Buffers& copy) {
      return SendPiece(call, copy, pieces);
    });
  }
  const SignalDeferral deferral;
  std::optional<Lock> lock;
  if (!pieces.sole_thread) lock.emplace(call.socket.tx().mutex);
  return call.Closed() ? -EBADF
                       : part.SendTo(call.fd, pieces.limit, pieces.whole);
}

template <typename Source>
int64_t SendFrom(Call& call, Source& source, KernelCall kernel) {
  Socket& socket = call.socket;
  for (Pieces pieces;;) {
    if (socket.tx().gate.closed()) {
      if (const auto result = SendOnLease(call, source)) return *result;
      if (call.Closed()) return call.AfterClose(kernel);
      continue;
    }
    if (!call.Claim()) return call.Fail(EBADF);
    if (call.total == 0) {
      if (const int error = call.TakeError()) return -error;
    }
    Gate::Pass pass(socket.tx().gate);
    if (!pass) continue;
    const bool in_pieces = source.remaining() > kTcpPiece && !socket.pinned() &&
                           socket.trigger().hopeful() &&
                           WorthSplitting(call, source, pieces);
    const bool by_kernel = !call.bound() && !in_pieces;
    const bool resumed = call.total > 0;
    if (in_pieces) call.StartTimeout(POLLOUT);
    pieces.limit = in_pieces ? kTcpPiece : SIZE_MAX;
    pieces.flags = call.flags | (resumed ? MSG_NOSIGNAL | MSG_DONTWAIT : 0);
    const auto send = [&] { return SendPiece(call, source, pieces); };
    const int64_t count = pass.Use([&] {
      return by_kernel ? kernel()
             : resumed ? call.Resume(POLLOUT, send)
                       : send();
    });
    if (socket.generation() == call.generation) call.AfterTcp(count, true);
    if (count == -EBADF && !by_kernel && call.Closed()) {
      return call.AfterClose(kernel);
    }
    if (count < 0) return call.FailKeeping(static_cast<int>(-count));
    call.total += count;
    if (count == 0 || !(pieces.whole || resumed) || source.remaining() == 0) {
      return static_cast<int64_t>(call.total);
    }
  }
}

}  // namespace

int64_t SendByKernel(const Call& call, KernelCall kernel) {
  // The urgent mark would upset the count of unread bytes.
  if ((call.flags & MSG_OOB) != 0) {
    const int64_t held = call.HandBackFor([&] {
      call.socket.Pin(Reason::kUrgentData, true);
      return 0;
    });
    if (held < 0) return held;
  }
  // What a dead peer has left in the ring can stay there.
  return call.HandBackFor(kernel, Socket::Need::kEndLazily);
}

int64_t Send(Call call, Buffers buffers, KernelCall kernel) {
  return (call.flags & ~kRingFlags) != 0 ? SendByKernel(call, kernel)
                                         : SendFrom(call, buffers, kernel);
}

int64_t SendFile(Call call, int file, off_t* offset, size_t size,
                 KernelCall kernel) {
  Socket& socket = call.socket;
  // Most calls on TCP need no look at the file.
  if (size <= kTcpPiece || socket.pinned()) {
    if (!call.Claim()) return -EBADF;
    if (Gate::Pass pass(socket.tx().gate); pass) {
      const int64_t count = pass.Use(kernel);
      call.AfterTcp(count, true);
      return count;
    }
  }
  const off_t start =
      offset != nullptr ? *offset : sys::Call(SYS_lseek, file, 0, SEEK_CUR);
  FilePart part(file, start, std::min(size, Buffers::kMostPerCall));
  bool by_kernel = false;
  const int64_t count = start < 0 ? -EINVAL
                                  : SendFrom(
                                        call, part,
                                        [&] {
                                          by_kernel = true;
                                          return kernel();
                                        });
  if (by_kernel) return count;
  // A file that pread cannot serve gets the kernel's own result or error.
  if (count == -EINVAL || count == -ESPIPE || count == -EISDIR) {
    return SendByKernel(call, kernel);
  }
  if (count <= 0) return count;
  if (offset != nullptr) {
    *offset = start + count;
  } else {
    sys::Call(SYS_lseek, file, start + count, SEEK_SET);
  }
  return count;
}

int64_t CountUnconsumed(const Call& call, KernelCall kernel) {
  if (!call.socket.leased()) return kernel();
  const SignalDeferral deferral;
  // Under the lock, or bytes that are re-sent meanwhile would be in no count.
  const Lock lock(call.socket.tx().mutex);
  const int64_t count = kernel();
  Lease* lease = call.socket.lease();
  if (count < 0 || lease == nullptr || lease->tx_path() == Path::kKernel ||
      call.Closed()) {
    return count;
  }
  lease->link().Poll();
  const uint64_t consumed =
      std::clamp(lease->mapped() ? lease->PeerConsumed() : 0,
                 lease->acknowledged(), lease->produced());
  return count + static_cast<int64_t>(lease->produced() - consumed);
}

}  // namespace smcsock
