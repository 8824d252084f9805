#include "smc/io/stamped_write.h"

#include <sys/socket.h>

#include <cerrno>
#include <span>

#include "base/sys.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/syn/record.h"

namespace smcsock {

std::optional<int64_t> WriteStamped(const Call& call, Buffers& buffers,
                                    absl::FunctionRef<bool()> may_split) {
  // With MSG_MORE the bytes would not leave yet.
  if (buffers.remaining() == 0 || (call.flags & MSG_MORE) != 0) {
    return std::nullopt;
  }
  // Its waits may be out of our sight, as with io_uring.
  if (upgrades_suspended != 0) return std::nullopt;
  const syn::LockedRecord record(call.socket);
  if (!record || call.Closed()) return std::nullopt;
  const auto send = [&](size_t limit, msghdr header) -> int64_t {
    const size_t size = buffers.remaining();
    bool whole = false;
    return buffers.Transfer(limit, whole, [&](msghdr& data) -> int64_t {
      size_t offered = 0;
      for (const iovec& piece : std::span(data.msg_iov, data.msg_iovlen)) {
        offered += piece.iov_len;
      }
      if (offered < size && !may_split()) return -EAGAIN;
      header.msg_iov = data.msg_iov;
      header.msg_iovlen = data.msg_iovlen;
      return sys::Call(SYS_sendmsg, call.fd, &header,
                       call.flags | MSG_DONTWAIT);
    });
  };
  return syn::Stamp(call.socket, *record, send);
}

}  // namespace smcsock
