// The common case of Send and Receive on a socket that is on TCP, inline: the
// application's own call does it all. Each gives null if it did nothing.

#ifndef SMCSOCK_SMC_IO_QUICK_TCP_H_
#define SMCSOCK_SMC_IO_QUICK_TCP_H_

#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "smc/io/call.h"
#include "smc/io/transfer.h"
#include "smc/lease/gate.h"
#include "smc/socket/socket.h"
#include "smc/socket/syn/echo.h"
#include "smc/tcp/served.h"

namespace smcsock {

[[gnu::always_inline]] inline std::optional<int64_t> QuickTcpSend(
    Socket& socket, int fd, size_t size, int flags, KernelCall kernel) {
  if (socket.tx().gate.closed() || size > kTcpPiece ||
      (flags & ~served::kSendFlags) != 0 || socket.sharing().needs_claim ||
      socket.tcp().has_error() || syn::ConcernsWrites(socket)) {
    return std::nullopt;
  }
  const Call call(socket, fd, flags);
  Gate::Pass pass(socket.tx().gate);
  if (!pass || socket.write_turn().taken()) return std::nullopt;
  const int64_t count = pass.Use(kernel);
  if (socket.generation() == call.generation) call.AfterTcp(count, true);
  return count;
}

[[gnu::always_inline]] inline std::optional<int64_t> QuickTcpReceive(
    Socket& socket, int fd, void* data, size_t size, int flags,
    KernelCall kernel) {
  if (socket.rx().gate.closed() || socket.sharing().needs_claim ||
      (flags & (~served::kReceiveFlags | MSG_PEEK)) != 0) {
    return std::nullopt;
  }
  const Call call(socket, fd, flags);
  Gate::Pass pass(socket.rx().gate);
  if (!pass) return std::nullopt;
  const int64_t count = pass.Use(kernel);
  if (socket.generation() != call.generation) return count;
  if (count <= 0 && count != -EAGAIN) {
    return EndTcpRead(call, {data, size}, count);
  }
  call.AfterTcp(count, false);
  return count;
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_QUICK_TCP_H_
