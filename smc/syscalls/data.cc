#include "smc/syscalls/data.h"

#include <sys/syscall.h>

#include <optional>
#include <span>

namespace smcsock::syscalls {
namespace {

// On a socket, any other offset is an error.
constexpr off_t kNoOffset = -1;

// RWF_NOWAIT is the only flag of preadv2 and pwritev2 that we know.
std::optional<int> MessageFlags(int flags) {
  if ((flags & ~RWF_NOWAIT) != 0) return std::nullopt;
  return flags != 0 ? MSG_DONTWAIT : 0;
}

state::Cause CauseOf(int system_call) {
  return state::Cause::Of(state::Cause::Kind::kSystemCall, system_call);
}

int64_t WriteVector(const Call& call, const iovec* pieces, size_t count,
                    KernelCall real) {
  if (!Buffers::Valid(pieces, count)) return SendByKernel(call, real);
  return Send(call, Buffers(std::span(pieces, count)), real);
}

int64_t ReadVector(const Call& call, const iovec* pieces, size_t count,
                   KernelCall real) {
  if (!Buffers::Valid(pieces, count)) return call.HandBackFor(real);
  const Buffers buffers(std::span(pieces, count));
  // Unlike recvmsg, an empty readv returns at once.
  return buffers.remaining() == 0 ? real() : Receive(call, buffers, real);
}

}  // namespace

int64_t Writev(Socket& socket, int fd, const iovec* pieces, size_t count,
               KernelCall real) {
  return WriteVector({socket, fd, 0}, pieces, count, real);
}

int64_t Readv(Socket& socket, int fd, const iovec* pieces, size_t count,
              KernelCall real) {
  return ReadVector({socket, fd, 0}, pieces, count, real);
}

int64_t Pwritev2(Socket& socket, int fd, const iovec* pieces, size_t count,
                 off_t offset, int flags, KernelCall real) {
  if (offset != kNoOffset) return real();
  const std::optional<int> known = MessageFlags(flags);
  return known ? WriteVector({socket, fd, *known}, pieces, count, real)
               : SendByKernel({socket, fd, 0}, real, CauseOf(SYS_pwritev2));
}

int64_t Preadv2(Socket& socket, int fd, const iovec* pieces, size_t count,
                off_t offset, int flags, KernelCall real) {
  if (offset != kNoOffset) return real();
  const std::optional<int> known = MessageFlags(flags);
  if (known || !Buffers::Valid(pieces, count))
    return ReadVector({socket, fd, known.value_or(0)}, pieces, count, real);
  return ReceiveByKernel({socket, fd, 0}, Buffers(std::span(pieces, count)),
                         real, CauseOf(SYS_preadv2));
}

}  // namespace smcsock::syscalls
