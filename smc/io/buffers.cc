#include "smc/io/buffers.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <climits>

#include "base/signal_deferral.h"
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

int64_t CallWithMessage(int64_t number, int fd, msghdr& message, int flags) {
  // Under a lock the call does not block, and must not be cancelled.
  return SignalDeferral::Inside()
             ? sys::Call(number, fd, &message, flags)
             : sys::CallCancellable(number, fd, &message, flags);
}

int64_t Buffers::Transfer(size_t limit, bool& whole,
                          absl::FunctionRef<int64_t(msghdr&)> call) {
  std::array<iovec, 64> pieces{};
  msghdr message{.msg_iov = pieces.data()};
  size_t attempted = 0;
  Buffers(*this).Advance(std::min(limit, remaining_), [&](MutableBytes part) {
    if (message.msg_iovlen == pieces.size()) return;
    pieces[message.msg_iovlen++] = {part.data(), part.size()};
    attempted += part.size();
  });
  const int64_t count = call(message);
  whole = count == static_cast<int64_t>(attempted);
  if (count > 0) Skip(count);
  return count;
}

int64_t Buffers::SendTo(int fd, size_t limit, int flags, bool& whole) {
  return Transfer(limit, whole, [=](msghdr& message) {
    return CallWithMessage(SYS_sendmsg, fd, message, flags);
  });
}

int64_t Buffers::ReceiveFrom(int fd, size_t limit, int flags) {
  bool whole = false;
  return Transfer(limit, whole, [=](msghdr& message) {
    return CallWithMessage(SYS_recvmsg, fd, message, flags);
  });
}

int64_t FilePart::CopyOut(MutableBytes to) {
  const int64_t count =
      sys::Call(SYS_pread64, file_, to.data(), to.size(), offset_);
  if (count < 0) return count;
  offset_ += count;
  remaining_ = static_cast<size_t>(count) < to.size() ? 0 : remaining_ - count;
  return count;
}

int64_t FilePart::SendTo(int fd, size_t limit, bool& whole) {
  const size_t attempted = std::min(limit, remaining_);
  const int64_t count = sys::Call(SYS_sendfile, fd, file_, &offset_, attempted);
  whole = count == static_cast<int64_t>(attempted);
  if (count > 0) remaining_ -= count;
  return count;
}

int64_t FilePart::SendCopy(Mapping& copy,
                           absl::FunctionRef<int64_t(Buffers&)> send) {
  constexpr size_t kCopySize = 64 << 10;
  if (!copy) copy = Mapping::Anonymous(kCopySize);
  if (!copy) return -ENOMEM;
  const int64_t size = FilePart(*this).CopyOut(
      copy.bytes().first(std::min(kCopySize, remaining_)));
  if (size <= 0) return size;
  Buffers buffers(copy.data(), size);
  const int64_t count = send(buffers);
  if (count <= 0) return count;
  offset_ += count;
  remaining_ -= count;
  return count;
}

}  // namespace smcsock
