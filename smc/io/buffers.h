// The application's side of a read or write: its buffers, or a file to send.

#ifndef SMCSOCK_SMC_IO_BUFFERS_H_
#define SMCSOCK_SMC_IO_BUFFERS_H_

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/arch.h"
#include "base/bytes.h"
#include "base/mapping.h"

namespace smcsock {

// A place in an array of iovecs.
class Buffers {
 public:
  // Linux moves no more than this in one call.
  static constexpr size_t kMostPerCall = 0x7ffff000;

  Buffers(const void* data, size_t size)
      : head_(static_cast<std::byte*>(const_cast<void*>(data)), size),
        remaining_(size) {}
  // The caller has checked Valid.
  explicit Buffers(std::span<const iovec> pieces) : rest_(pieces) {
    for (const iovec& piece : pieces) remaining_ += piece.iov_len;
  }

  // Whether the kernel would take these. If not, let it give the error.
  static bool Valid(const void* data, size_t size) {
    return size <= kMostPerCall && (data != nullptr || size == 0);
  }
  static bool Valid(const iovec* pieces, size_t count);

  size_t remaining() const { return remaining_; }

  // Whether a CopyIn has met memory that it could not write.
  bool faulted() const { return faulted_; }

  void CopyIn(Bytes from) {
    Advance(from.size(), [&](MutableBytes to) {
      faulted_ |= sys::TryCopy(to.data(), from.data(), to.size()) == nullptr;
      from = from.subspan(to.size());
    });
  }
  // Returns the count, or -EFAULT without advancing.
  int64_t CopyOut(MutableBytes to) {
    const size_t size = to.size();
    Buffers after = *this;
    bool faulted = false;
    after.Advance(size, [&](MutableBytes from) {
      faulted |= sys::TryCopy(to.data(), from.data(), from.size()) == nullptr;
      to = to.subspan(from.size());
    });
    if (faulted) return -EFAULT;
    *this = after;
    return static_cast<int64_t>(size);
  }
  void Skip(size_t size) {
    Advance(size, [](MutableBytes) {});
  }

  // Up to `limit` bytes through the kernel. They advance, and return a count or
  // -errno. `whole` says whether all that was attempted went.
  int64_t SendTo(int fd, size_t limit, int flags, bool& whole);
  int64_t ReceiveFrom(int fd, size_t limit, int flags);
  // The same, with `call` making the system call.
  int64_t Transfer(size_t limit, bool& whole,
                   absl::FunctionRef<int64_t(msghdr&)> call);

 private:
  template <typename Visitor>
  void Advance(size_t size, Visitor visit) {
    remaining_ -= size;
    while (size > 0) {
      while (head_.empty()) {
        head_ = {static_cast<std::byte*>(rest_[0].iov_base), rest_[0].iov_len};
        rest_ = rest_.subspan(1);
      }
      const size_t part = std::min(size, head_.size());
      visit(head_.first(part));
      head_ = head_.subspan(part);
      size -= part;
    }
  }

  MutableBytes head_;
  std::span<const iovec> rest_;
  size_t remaining_ = 0;
  bool faulted_ = false;
};

// sendmsg or recvmsg. Outside a SignalDeferral it is a cancellation point.
int64_t CallWithMessage(int64_t number, int fd, msghdr& message, int flags);

// What sendfile sends: part of a regular file.
class FilePart {
 public:
  FilePart(int file, off_t offset, size_t size)
      : file_(file), offset_(offset), remaining_(size) {}

  size_t remaining() const { return remaining_; }
  int64_t CopyOut(MutableBytes to);
  int64_t SendTo(int fd, size_t limit, bool& whole);
  // Reads some of it into `copy`, and advances by as much as `send` takes.
  int64_t SendCopy(Mapping& copy, absl::FunctionRef<int64_t(Buffers&)> send);

 private:
  int file_;
  off_t offset_;
  size_t remaining_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_BUFFERS_H_
