#include "smc/syscalls/splice.h"

#include "smc/io/transfer.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::syscalls {

int64_t SendFile(int to, int from, off_t* offset, size_t size,
                 KernelCall real) {
  if (Socket* source = Find(from)) {
    // A socket has no offset, so the kernel refuses one without reading.
    return offset != nullptr
               ? real()
               : SpliceToPipe({*source, from, 0}, to, size, 0, real);
  }
  Socket* socket = Find(to);
  if (socket == nullptr) return real();
  return smcsock::SendFile({*socket, to, 0}, from, offset, size, real);
}

int64_t Splice(int from, const off_t* from_offset, int to,
               const off_t* to_offset, size_t size, unsigned flags,
               KernelCall real) {
  // One end is a pipe, so at most one is a socket, and neither has an offset.
  if (from_offset != nullptr || to_offset != nullptr) return real();
  if (Socket* source = Find(from)) {
    return SpliceToPipe({*source, from, 0}, to, size, flags, real);
  }
  Socket* socket = Find(to);
  return socket == nullptr
             ? real()
             : SpliceFromPipe({*socket, to, 0}, from, size, flags, real);
}

}  // namespace smcsock::syscalls
