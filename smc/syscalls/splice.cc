#include "smc/syscalls/splice.h"

#include "smc/io/transfer.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::syscalls {

int64_t SendFile(int to, int from, off_t* offset, size_t size,
                 KernelCall real) {
  const auto send = [&] {
    Socket* socket = Find(to);
    if (socket == nullptr) return real();
    return smcsock::SendFile({*socket, to, 0}, from, offset, size, real);
  };
  Socket* source = Find(from);
  return source == nullptr ? send() : Call(*source, from, 0).HandBackFor(send);
}

int64_t Splice(int from, const off_t* /*from_offset*/, int to,
               KernelCall real) {
  // One end is a pipe, so at most one is a socket.
  if (Socket* source = Find(from)) {
    return Call(*source, from, 0).HandBackFor(real);
  }
  Socket* socket = Find(to);
  return socket == nullptr ? real() : SendByKernel({*socket, to, 0}, real);
}

}  // namespace smcsock::syscalls
