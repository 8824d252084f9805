// Splicing between a pipe and a socket whose bytes may be in a ring.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <optional>

#include "base/arch.h"
#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/blocked_call.h"
#include "smc/io/pipe.h"
#include "smc/io/ring_write.h"
#include "smc/io/transfer.h"
#include "smc/socket/hand_back.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

constexpr unsigned kKnownFlags =
    SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;

state::Cause SpliceCause() {
  return state::Cause::Of(state::Cause::Kind::kSystemCall, SYS_splice);
}

// Negative if the kernel refuses the call without moving anything.
int64_t PipeCapacity(int pipe, size_t size, unsigned flags) {
  if (size == 0 || (flags & ~kKnownFlags) != 0) return -1;
  return sys::Call(SYS_fcntl, pipe, F_GETPIPE_SZ);
}

// The result of a splice from the socket, given the kernel's.
int64_t AfterKernelSplice(const Call& call, int64_t count) {
  // Its EPIPE may be the pipe's.
  if (count < 0 && count != -EPIPE)
    return call.FailRead(static_cast<int>(-count));
  return count == 0 ? -call.TakeError() : count;
}

// Never reads from another connection that has got the descriptor's number.
int64_t ReceiveInto(const Call& call, MutableBytes to, int flags) {
  Call part = call;
  part.flags = flags;
  part.total = 0;
  Buffers buffers(to.data(), to.size());
  return Receive(part, buffers, [&] {
    bool whole = false;
    return call.Transfer(SYS_recvmsg, buffers, SIZE_MAX, flags, whole);
  });
}

// Moves what can be read now, up to `size` bytes, for which the pipe has room.
// They leave the stream first, so that no other thread can read them too.
int64_t MoveToPipe(Call& call, int pipe, size_t size, PipeBuffer& buffer) {
  // A handler that jumped out would lose them.
  const SignalDeferral deferral;
  MutableBytes bytes = buffer.bytes();
  if (bytes.empty()) return -ENOMEM;
  const int64_t count = ReceiveInto(
      call, bytes.first(std::min(size, bytes.size())), MSG_DONTWAIT);
  if (count <= 0) return count;
  WriteAllToPipe(pipe, bytes.first(count));
  call.total += count;
  return count;
}

// Sends on TCP what has been taken out of the pipe, beyond the send buffer's
// limit if it must, as a hand-back does. The socket's writes are in the kernel.
void SendTaken(Call& call, PipePart& part) {
  const SignalDeferral deferral;
  while (!part.taken().empty()) {
    call.waited = true;
    if (call.Closed() && !call.Follow()) return part.Skip(part.taken().size());
    tcp::Resent sent;
    {
      const Lock lock(call.socket.tx().mutex);
      if (call.Closed()) continue;
      sent = tcp::Resend(call.fd, part.taken(), {});
    }
    const int error = sent.error;
    if (error == EAGAIN || error == ENOMEM || error == ENOBUFS) {
      sys::SleepFor(kMillisecond);
    } else {
      // Bytes that a failed connection has lost still count as accepted.
      sent.count = part.taken().size();
      if (error == ECONNRESET || error == ETIMEDOUT) call.KeepError(error);
    }
    part.Skip(sent.count);
    call.total += sent.count;
  }
}

// The next piece of a splice that began on a lease. Returns a count or -errno.
int64_t ContinueOnTcp(Call& call, PipePart& part) {
  const uint32_t events = sys::PollNow(call.fd, POLLOUT);
  if (call.Closed()) return -EBADF;
  if (events == 0) return -EAGAIN;
  if (events != POLLOUT) return -EPIPE;
  const size_t before = call.total;
  part.Take();
  SendTaken(call, part);
  return static_cast<int64_t>(call.total - before);
}

// Returns null if nothing has moved and the kernel can do the whole call.
std::optional<int64_t> SendPart(Call& call, PipePart& part) {
  Socket& socket = call.socket;
  WriteTurn::Writer writer(socket.write_turn());
  while (part.remaining() != 0) {
    if (call.Closed() && !call.Follow()) return call.Fail(EBADF);
    if (socket.tx().gate.closed()) {
      if (const auto result = WriteToRing(call, part, writer)) return result;
      if (part.taken().empty()) continue;
      const Hold hold(socket, Reason::kRingFull, Socket::Need::kEndLazily);
      FinishHandBack(socket, Socket::Need::kEndLazily, Reason::kRingFull, 0);
      SendTaken(call, part);
      continue;
    }
    if (call.total == 0 && call.fd == call.number) return std::nullopt;
    writer.Release();
    Gate::Pass pass(socket.tx().gate);
    if (!pass) continue;
    const int64_t count = pass.Use([&] {
      return call.Resume(POLLOUT, [&] { return ContinueOnTcp(call, part); });
    });
    if (count == -EBADF) continue;
    call.AfterTcp(count, true);
    if (count < 0) return call.Fail(static_cast<int>(-count));
  }
  return call.total != 0 ? std::optional<int64_t>(call.total) : std::nullopt;
}

}  // namespace

int64_t SpliceToPipe(Call call, int pipe, size_t size, unsigned flags,
                     KernelCall kernel) {
  Socket& socket = call.socket;
  if (!call.Claim()) return -EBADF;
  // A socket that has failed is read apart from the pipe, so that its error
  // cannot be taken for the pipe's.
  if (Gate::Pass pass(socket.rx().gate);
      pass && !socket.leased() && !socket.tcp().has_error()) {
    const int64_t count = pass.Use(kernel);
    if (socket.generation() == call.generation) call.AfterTcp(count, false);
    return AfterKernelSplice(call, count);
  }
  const int64_t capacity = PipeCapacity(pipe, size, flags);
  if (capacity < 0) return kernel();
  // Our reads and peeks would move the offset, which splice leaves alone.
  if (socket.tcp().has_peek_offset()) {
    return AfterKernelSplice(call, call.HandBackFor(SpliceCause(), kernel));
  }
  BlockedCall blocked(socket);
  const bool may_block = call.MayBlock() && call.StartTimeout(POLLIN);
  if (may_block) blocked.Count();
  PipeBuffer buffer;
  const OnJump on_jump([&buffer] { buffer.Release(); });
  for (int64_t room = 0; call.total < size;) {
    call.Follow();
    // While its bytes come from TCP, one step takes all that it can.
    const int64_t unread =
        CountUnread(call, [&] { return call.total == 0 ? capacity : 0; });
    // A look at an empty socket would take its error.
    if (call.total > 0 && unread <= 0) break;
    if (room <= 0) {
      room = AwaitPipeRoom(pipe, capacity, std::max<int64_t>(unread, 0),
                           call.total > 0 ? SPLICE_F_NONBLOCK : flags);
    }
    if (room == -EPIPE && call.total == 0) {
      sys::Call(SYS_tgkill, sys::Call(SYS_getpid), sys::Call(SYS_gettid),
                SIGPIPE);
    }
    if (room < 0) return call.Fail(static_cast<int>(-room));
    int64_t count = MoveToPipe(
        call, pipe, std::min<size_t>(room, size - call.total), buffer);
    // A write may leave the rest of its last page unused.
    if (count > 0) room -= (count + kPageSize - 1) / kPageSize * kPageSize;
    if (count == -EAGAIN && may_block && call.total == 0) {
      std::byte first{};
      count = ReceiveInto(call, {&first, 1}, MSG_PEEK);
      call.waited = true;
      room = 0;
    }
    if (count <= 0) return call.FailKeeping(static_cast<int>(-count));
  }
  return static_cast<int64_t>(call.total);
}

int64_t SpliceFromPipe(Call call, int pipe, size_t size, unsigned flags,
                       KernelCall kernel) {
  Socket& socket = call.socket;
  if ((flags & SPLICE_F_MORE) != 0) call.flags |= MSG_MORE;
  BlockedCall blocked(socket);
  PipeBuffer buffer;
  const OnJump on_jump([&buffer] { buffer.Release(); });
  for (;;) {
    if (!call.Claim()) return -EBADF;
    if (Gate::Pass pass(socket.tx().gate); pass && call.fd == call.number) {
      if (WriteTurn::Writer writer(socket.write_turn()); writer.must_wait()) {
        pass.Leave();
        writer.Wait();
        continue;
      }
      if (const int error = call.TakeError()) return -error;
      const int64_t count = pass.Use(kernel);
      if (socket.generation() == call.generation) call.AfterTcp(count, true);
      return count;
    }
    const int64_t mode = sys::Call(SYS_fcntl, pipe, F_GETFL) & O_ACCMODE;
    if (PipeCapacity(pipe, size, flags) < 0 || mode == O_WRONLY)
      return kernel();
    // vmsplice would write to a FIFO that is open both ways.
    if (mode != O_RDONLY || buffer.bytes().empty()) {
      return SendByKernel(call, kernel, SpliceCause());
    }
    blocked.Count();
    const int64_t available = AwaitPipeBytes(pipe, flags);
    if (available <= 0) return available;
    call.waited = true;
    PipePart part(pipe, std::min<size_t>(size, available), buffer.bytes());
    if (const auto result = SendPart(call, part)) return *result;
  }
}

}  // namespace smcsock
