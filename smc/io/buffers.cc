#include "smc/io/buffers.h"

#include <sys/socket.h>

#include <array>
#include <climits>

#include "base/section.h"
#include "base/sys.h"

namespace smcsock {

bool Buffers::Valid(const iovec* pieces, size_t count) {
  if (count > IOV_MAX || (pieces == nullptr && count != 0)) return false;
  size_t total = 0;
  for (const iovec& piece : std::span(pieces, count)) {
    if (!Valid(piece.iov_base, piece.iov_len)) return false;
    total += piece.iov_len;
  }
  return total <= kMostPerCall;
}

int64_t Buffers::Transfer(int64_t call, int fd, size_t limit, int flags,
                          bool& whole) {
  std::array<iovec, 64> pieces{};
  msghdr message{.msg_iov = pieces.data()};
  size_t attempted = 0;
  Buffers(*this).Advance(std::min(limit, remaining_), [&](MutableBytes part) {
    if (message.msg_iovlen == pieces.size()) return;
    pieces[message.msg_iovlen++] = {part.data(), part.size()};
    attempted += part.size();
  });
  // Under a lock the call does not block, and must not be cancelled.
  const int64_t count = Section::Inside()
                            ? sys::Call(call, fd, &message, flags)
                            : sys::CallCancellable(call, fd, &message, flags);
  whole = count == static_cast<int64_t>(attempted);
  if (count > 0) Skip(count);
  return count;
}

int64_t Buffers::SendTo(int fd, size_t limit, int flags, bool& whole) {
  return Transfer(SYS_sendmsg, fd, limit, flags, whole);
}

int64_t Buffers::ReceiveFrom(int fd, size_t limit, int flags) {
  bool whole = false;
  return Transfer(SYS_recvmsg, fd, limit, flags, whole);
}

int64_t FilePart::CopyOut(MutableBytes to) {
  const int64_t count =
      sys::Call(SYS_pread64, file_, to.data(), to.size(), offset_);
  if (count < 0) return count;
  offset_ += count;
  remaining_ = static_cast<size_t>(count) < to.size() ? 0 : remaining_ - count;
  return count;
}

int64_t FilePart::SendTo(int fd, size_t limit, int /*flags*/, bool& whole) {
  const size_t attempted = std::min(limit, remaining_);
  const int64_t count = sys::Call(SYS_sendfile, fd, file_, &offset_, attempted);
  whole = count == static_cast<int64_t>(attempted);
  if (count > 0) remaining_ -= count;
  return count;
}

}  // namespace smcsock
