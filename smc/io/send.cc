#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "base/glibc.h"
#include "base/mapping.h"
#include "base/sys.h"
#include "smc/io/blocked_call.h"
#include "smc/io/call.h"
#include "smc/io/ring_write.h"
#include "smc/io/stamped_write.h"
#include "smc/io/transfer.h"
#include "smc/socket/syn/echo.h"
#include "smc/tcp/served.h"

namespace smcsock {
namespace {

// What a write keeps between its pieces on TCP.
struct Pieces {
  size_t limit = 0;
  int flags = 0;
  bool whole = false;  // Whether all of the last one went.
  // No other thread can close the descriptor during the call.
  const bool sole_thread = glibc::IsSingleThreaded();
  // Whether the socket has been full, so that the write needs no turn.
  bool blocked = false;
  Mapping file_copy;
};

// Another thread's write must not get between the pieces.
bool WorthSplitting(Call& call, Buffers& /*buffers*/, Pieces& pieces,
                    WriteTurn::Writer& writer) {
  if (pieces.sole_thread || pieces.blocked || call.total > 0) return true;
  if (writer.TryTake() && call.socket.tx().gate.calls() == 1) return true;
  writer.Release();
  return false;
}

// Only an upgrade makes up for pieces that have to be copied.
bool WorthSplitting(Call& call, FilePart& /*part*/, Pieces& pieces,
                    WriteTurn::Writer& /*writer*/) {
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
  BlockedCall blocked(socket);
  WriteTurn::Writer writer(socket.write_turn());
  for (Pieces pieces;;) {
    if (socket.tx().gate.closed()) {
      if (call.MayBlock()) blocked.Count();
      if (const auto result = WriteToRing(call, source, writer)) return *result;
      if (call.Closed() && !call.Follow()) return call.AfterClose(kernel);
      continue;
    }
    if (!call.Claim() && !call.Follow()) return call.Fail(EBADF);
    if (call.total == 0) {
      if (const int error = call.TakeError()) return -error;
    }
    Gate::Pass pass(socket.tx().gate);
    if (!pass) continue;
    if (writer.must_wait()) {
      pass.Leave();
      writer.Wait();
      continue;
    }
    if constexpr (std::is_same_v<Source, Buffers>) {
      if (syn::ConcernsWrites(socket) && call.total == 0) [[unlikely]] {
        const auto count = WriteStamped(call, source, [&] {
          return WorthSplitting(call, source, pieces, writer);
        });
        if (count) {
          pass.Leave();
          call.AfterTcp(*count, true);
          if (*count < 0 || source.remaining() == 0) return *count;
          call.total = *count;
          continue;
        }
      }
    }
    // The kernel's own sendfile lets other writes in between its pieces.
    if constexpr (std::is_same_v<Source, FilePart>) writer.Release();
    const bool in_pieces = source.remaining() > kTcpPiece && !socket.pinned() &&
                           socket.trigger().hopeful() &&
                           WorthSplitting(call, source, pieces, writer);
    const bool by_kernel = !call.bound() && !in_pieces;
    const bool resumed = call.total > 0;
    const bool has_turn = writer.has_turn();
    if (in_pieces && call.StartTimeout(POLLOUT)) blocked.Count();
    pieces.limit = in_pieces ? kTcpPiece : SIZE_MAX;
    pieces.flags = call.flags | (resumed ? MSG_NOSIGNAL : 0) |
                   (resumed || has_turn ? MSG_DONTWAIT : 0);
    const auto send = [&] {
      const int64_t count = SendPiece(call, source, pieces);
      if (count == -EAGAIN) {
        pieces.blocked = true;
        writer.Release();
      }
      return count;
    };
    const int64_t count = pass.Use([&] {
      return by_kernel ? kernel()
             : resumed ? call.Resume(POLLOUT, send)
                       : send();
    });
    // The first piece blocks as the application asked, without the turn.
    if (count == -EAGAIN && has_turn && !resumed) continue;
    if (socket.generation() == call.generation) call.AfterTcp(count, true);
    if (count == -EBADF && !by_kernel && call.Closed()) {
      if (call.Follow()) continue;
      return call.AfterClose(kernel);
    }
    if (count < 0) return call.FailKeeping(static_cast<int>(-count));
    call.total += count;
    call.retries = 0;
    if (count == 0 || !(pieces.whole || resumed || has_turn) ||
        source.remaining() == 0) {
      return static_cast<int64_t>(call.total);
    }
  }
}

}  // namespace

int64_t SendByKernel(const Call& call, KernelCall kernel, state::Cause cause) {
  Socket& socket = call.socket;
  // The application may be asking for timestamps of its own.
  syn::StopEchoes(socket);
  return call.HandBackFor(
      cause,
      [&]() -> int64_t {
        // The urgent mark would upset the count of unread bytes.
        if ((call.flags & MSG_OOB) != 0) {
          Pin(socket, Reason::kUrgentData, true, Socket::Need::kEndLazily);
        }
        if (socket.tx().gate.closed()) {
          if (!call.MayBlock()) return -EAGAIN;
          FinishHandBack(socket, Socket::Need::kEndLazily, Reason::kRareCall,
                         0);
          if (call.Closed()) return -EBADF;
        }
        if (const int error = call.TakeError()) return -error;
        const int64_t count = kernel();
        // What comes on the error queue later shows only on the kernel's
        // socket.
        const bool lasting = (call.flags & MSG_ZEROCOPY) != 0 ||
                             cause.kind == state::Cause::Kind::kControlMessage;
        if (lasting && count >= 0 && !socket.pinned() && !call.Closed()) {
          Pin(socket, Reason::kRareCall, true, Socket::Need::kEndLazily);
        }
        return count;
      },
      Socket::Need::kEndLazily,
      (call.flags & MSG_OOB) != 0 ? Reason::kUrgentData : Reason::kRareCall);
}

int64_t Send(Call call, Buffers buffers, KernelCall kernel) {
  if (const int rare = call.flags & ~served::kSendFlags) [[unlikely]] {
    return SendByKernel(call, kernel,
                        state::Cause::Of(state::Cause::Kind::kSendFlags, rare));
  }
  return SendFrom(call, buffers, kernel);
}

int64_t SendFile(Call call, int file, off_t* offset, size_t size,
                 KernelCall kernel) {
  Socket& socket = call.socket;
  // Most calls on TCP need no look at the file.
  if (size <= kTcpPiece || socket.pinned()) {
    if (!call.Claim()) return -EBADF;
    if (Gate::Pass pass(socket.tx().gate);
        pass && !socket.write_turn().taken() && !socket.tcp().has_error()) {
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
    return SendByKernel(
        call, kernel,
        state::Cause::Of(state::Cause::Kind::kSystemCall, SYS_sendfile));
  }
  if (count <= 0) return count;
  if (offset != nullptr) {
    *offset = start + count;
  } else {
    sys::Call(SYS_lseek, file, start + count, SEEK_SET);
  }
  return count;
}

// The ring's bytes count as delivered, as they would be on TCP.
int64_t CountUnacknowledged(const Call& call, KernelCall kernel) {
  TcpSocket& tcp = call.socket.tcp();
  if (!call.socket.leased() && !tcp.has_repeated()) return kernel();
  const SignalDeferral deferral;
  // Under the lock, so that no re-send comes in between.
  const Lock lock(call.socket.tx().mutex);
  const int64_t count = kernel();
  return count <= 0 || call.Closed()
             ? count
             : static_cast<int64_t>(tcp.CountUnacknowledged(count));
}

}  // namespace smcsock
