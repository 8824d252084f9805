// Splicing from a socket whose bytes may be in a ring.

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/mapping.h"
#include "base/private_fd.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/transfer.h"
#include "smc/socket/hand_back.h"

namespace smcsock {
namespace {

// What a pipe holds by default.
constexpr size_t kMostAtOnce = 64 << 10;

bool IsPipe(int fd) {
  struct stat status{};
  return sys::Call(SYS_fstat, fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

int64_t ReceiveInto(const Call& call, void* data, size_t size, int flags) {
  Buffers buffers(data, size);
  return Receive({call.socket, call.fd, flags}, buffers,
                 [&] { return buffers.ReceiveFrom(call.fd, size, flags); });
}

}  // namespace

// The bytes are peeked into a file, which is spliced instead, so that the pipe
// blocks and fails as it would. Only what it takes leaves the stream.
int64_t SpliceToPipe(const Call& call, int pipe, size_t size, unsigned flags,
                     KernelCall kernel) {
  // The kernel refuses these without reading.
  if (size == 0 || !IsPipe(pipe)) return kernel();
  const Hold hold(call.socket, Reason::kRareCall, Socket::Need::kEndLazily);
  if (!call.socket.rx().gate.closed()) return call.Closed() ? -EBADF : kernel();

  size = std::min(size, kMostAtOnce);
  PrivateFd file;
  Mapping copy;
  const auto release = [&] {
    const SignalDeferral deferral;
    copy = {};
    file.Reset();
  };
  {
    const SignalDeferral deferral;
    file = SealedMemfd("smcsock-splice", kMostAtOnce);
    if (file) copy = Mapping::Shared(file.get(), kMostAtOnce);
  }
  if (!copy) return call.HandBackFor(kernel, Socket::Need::kEndNow);
  const OnJump on_jump(release);
  int64_t count = ReceiveInto(call, copy.data(), size, MSG_PEEK);
  if (count > 0) {
    off_t offset = 0;
    count = sys::CallCancellable(SYS_splice, file.get(), &offset, pipe, nullptr,
                                 count, flags);
  }
  if (count > 0) ReceiveInto(call, copy.data(), count, MSG_TRUNC | MSG_WAITALL);
  release();
  return count;
}

}  // namespace smcsock
