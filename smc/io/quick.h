// The common case of Send and Receive, inline: one small buffer, on a steady
// lease, with nothing to wait for. Each does all of the call or none of it.

#ifndef SMCSOCK_SMC_IO_QUICK_H_
#define SMCSOCK_SMC_IO_QUICK_H_

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "base/arch.h"
#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "smc/lease/lease.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/socket.h"

namespace smcsock {

inline constexpr size_t kQuickSize = 8 << 10;
inline constexpr int kQuickFlags = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE;

// Under either of the socket's locks. The socket was looked up without one, and
// may have gone to another connection since.
[[gnu::always_inline]] inline Lease* SteadyLease(Socket& socket, int fd) {
  Lease* lease = socket.lease();
  return lease != nullptr && lease->steady() && FdTable::Get(fd) == &socket
             ? lease
             : nullptr;
}

// Returns whether it sent the bytes.
[[gnu::always_inline]] inline bool QuickSend(Socket& socket, int fd,
                                             const void* data, size_t size,
                                             int flags) {
  if (!socket.tx().gate.closed() || size - 1 >= kQuickSize ||
      (flags & ~kQuickFlags) != 0) {
    return false;
  }
  const SignalDeferral deferral;
  {
    const Lock lock(socket.tx().mutex);
    Lease* lease = SteadyLease(socket, fd);
    if (lease == nullptr || socket.write_turn().taken()) return false;
    Transport& transport = lease->transport();
    const MutableBytes space = transport.Reserve(size);
    if (space.size() < size || transport.ReaderMayHaveLeft()) return false;
    if (sys::TryCopy(space.data(), data, size) == nullptr) return false;
    if (!lease->Commit(size, (flags & MSG_MORE) != 0)) return false;
    if (!transport.ReaderMayHaveLeft()) [[likely]] {
      return true;
    }
  }
  ResendLastWrite(socket);
  return true;
}

// Under the receive lock, for a read that has found the ring empty. Whether it
// may fail at once, as the last read of an event loop's turn does.
inline bool MayRefuse(Socket& socket, Lease& lease, int flags) {
  if (((flags & MSG_DONTWAIT) == 0 && !socket.nonblocking()) ||
      socket.unseen_waiter().watching()) {
    return false;
  }
  Transport& transport = lease.transport();
  transport.NoteRefusedRead();
  // Another thread may be in the middle of delivering our CDC.
  if (!transport.IsUpToDate()) lease.events().PollLocking();
  return transport.Available() == 0 && lease.steady();
}

// Returns the count, -EAGAIN, or 0 if it did nothing.
[[gnu::always_inline]] inline int64_t QuickReceive(Socket& socket, int fd,
                                                   void* data, size_t size,
                                                   int flags) {
  if (!socket.rx().gate.closed() || size == 0 ||
      (flags & ~(kQuickFlags | MSG_WAITALL)) != 0) {
    return 0;
  }
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = SteadyLease(socket, fd);
  if (lease == nullptr) return 0;
  Transport& transport = lease->transport();
  const size_t available = transport.Fetch(size);
  if (available == 0) return MayRefuse(socket, *lease, flags) ? -EAGAIN : 0;
  if (available < socket.tcp().low_water() ||
      ((flags & MSG_WAITALL) != 0 && available < size)) {
    return 0;
  }
  size = std::min(size, available);
  const Bytes bytes = transport.rx().Span(transport.consumed(), size);
  if (size > kQuickSize || bytes.size() < size) return 0;
  if (sys::TryCopy(data, bytes.data(), size) == nullptr) return 0;
  return lease->Consume(size) ? static_cast<int64_t>(size) : 0;
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_QUICK_H_
