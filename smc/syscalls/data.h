// The reads and writes that concern us only on a tracked socket.
//
// Unlike the rest of the layer they leave the lookup to the caller, who passes
// `*Find(fd)` or else makes the real call. A call on a file then costs nothing
// more than the lookup.

#ifndef SMCSOCK_SMC_SYSCALLS_DATA_H_
#define SMCSOCK_SMC_SYSCALLS_DATA_H_

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdint>

#include "smc/io/buffers.h"
#include "smc/io/call.h"
#include "smc/io/quick.h"
#include "smc/io/quick_tcp.h"
#include "smc/io/transfer.h"
#include "smc/socket/socket.h"

namespace smcsock::syscalls {

// A connected TCP socket ignores the address, so this is also send.
[[gnu::always_inline]] inline int64_t SendTo(Socket& socket, int fd,
                                             const void* data, size_t size,
                                             int flags, KernelCall real) {
  if (!Buffers::Valid(data, size)) {
    return SendByKernel({socket, fd, flags}, real);
  }
  if (const auto count = QuickTcpSend(socket, fd, size, flags, real)) {
    return *count;
  }
  if (QuickSend(socket, fd, data, size, flags)) {
    return static_cast<int64_t>(size);
  }
  return Send({socket, fd, flags}, {data, size}, real);
}

[[gnu::always_inline]] inline int64_t Write(Socket& socket, int fd,
                                            const void* data, size_t size,
                                            KernelCall real) {
  return SendTo(socket, fd, data, size, 0, real);
}

[[gnu::always_inline]] inline int64_t Recv(Socket& socket, int fd, void* data,
                                           size_t size, int flags,
                                           KernelCall real) {
  if (!Buffers::Valid(data, size) && (flags & MSG_TRUNC) == 0) {
    return Call(socket, fd, flags).HandBackFor(real);
  }
  if (const auto count = QuickTcpReceive(socket, fd, data, size, flags, real)) {
    return *count;
  }
  if (const int64_t count = QuickReceive(socket, fd, data, size, flags)) {
    return count;
  }
  return Receive({socket, fd, flags}, {data, size}, real);
}

// Unlike recv, an empty read returns at once.
[[gnu::always_inline]] inline int64_t Read(Socket& socket, int fd, void* data,
                                           size_t size, KernelCall real) {
  return size == 0 ? real() : Recv(socket, fd, data, size, 0, real);
}

// A connected TCP socket reports no address, except from its error queue.
[[gnu::always_inline]] inline int64_t RecvFrom(Socket& socket, int fd,
                                               void* data, size_t size,
                                               int flags, sockaddr* from,
                                               socklen_t* from_size,
                                               KernelCall real) {
  if ((flags & MSG_ERRQUEUE) != 0) return real();
  const int64_t count = Recv(socket, fd, data, size, flags, real);
  if (count >= 0 && from != nullptr && from_size != nullptr) *from_size = 0;
  return count;
}

int64_t Writev(Socket& socket, int fd, const iovec* pieces, size_t count,
               KernelCall real);
int64_t Readv(Socket& socket, int fd, const iovec* pieces, size_t count,
              KernelCall real);

// These lack the kernel's argument for the offset's upper half, which a 64-bit
// kernel ignores.
int64_t Pwritev2(Socket& socket, int fd, const iovec* pieces, size_t count,
                 off_t offset, int flags, KernelCall real);
int64_t Preadv2(Socket& socket, int fd, const iovec* pieces, size_t count,
                off_t offset, int flags, KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_DATA_H_
