// The common case of Send and Receive, inline: one small buffer, on a steady
// lease, with nothing to wait for. Each does all of the call or none of it.

#ifndef SMCSOCK_SMC_IO_QUICK_H_
#define SMCSOCK_SMC_IO_QUICK_H_

#include <sys/socket.h>

#include <algorithm>
#include <cstddef>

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

// Returns the count, or 0 if it did nothing.
[[gnu::always_inline]] inline size_t QuickReceive(Socket& socket, int fd,
                                                  void* data, size_t size,
                                                  int flags) {
  if (!socket.rx().gate.closed() || (flags & ~kQuickFlags) != 0) return 0;
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = SteadyLease(socket, fd);
  if (lease == nullptr) return 0;
  Transport& transport = lease->transport();
  const size_t available = transport.Fetch(size);
  if (available < socket.tcp().low_water()) return 0;
  size = std::min(size, available);
  const Bytes bytes = transport.rx().Span(transport.consumed(), size);
  if (size - 1 >= kQuickSize || bytes.size() < size) return 0;
  if (sys::TryCopy(data, bytes.data(), size) == nullptr) return 0;
  return lease->Consume(size) ? size : 0;
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_QUICK_H_
