#include "smc/io/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <utility>

#include "base/clock.h"
#include "base/signal_deferral.h"
#include "base/sys.h"

namespace smcsock {
namespace {

constexpr int kSlots = 4;
// Their pages cost nothing until a program splices.
constinit std::array<std::array<std::byte, PipeBuffer::kSize>, kSlots> slots{};
constinit std::array<std::atomic<bool>, kSlots> slot_in_use{};

int CountBytes(int pipe) {
  int count = 0;
  sys::Call(SYS_ioctl, pipe, FIONREAD, &count);
  return count;
}

// Returns 0 if the caller should look again, or -errno.
int64_t Wait(int pipe, int16_t events, unsigned flags) {
  const int64_t mode = sys::Call(SYS_fcntl, pipe, F_GETFL);
  // The end that is for reading never has room.
  if (mode < 0 || (events == POLLOUT && (mode & O_ACCMODE) == O_RDONLY)) {
    return -EBADF;
  }
  if ((mode & O_NONBLOCK) != 0 || (flags & SPLICE_F_NONBLOCK) != 0) {
    return -EAGAIN;
  }
  const SignalDeferral deferral;
  pollfd entry{.fd = pipe, .events = events};
  const int64_t ready = sys::CallCancellable(
      SYS_ppoll, &entry, 1, SignalDeferral::SleepTimeout(kNever), nullptr);
  if (SignalDeferral::Signalled()) {
    return SignalDeferral::Restarts() ? 0 : -EINTR;
  }
  return ready == -EINTR && !SignalDeferral::routes_signals ? -EINTR : 0;
}

}  // namespace

MutableBytes PipeBuffer::bytes() {
  for (int i = 0; slot_ < 0 && !mapping_ && i < kSlots; ++i) {
    if (!slot_in_use[i].exchange(true, std::memory_order_acquire)) slot_ = i;
  }
  if (slot_ >= 0) return slots[slot_];
  if (!mapping_) mapping_ = Mapping::Anonymous(kSize);
  return mapping_.bytes();
}

void PipeBuffer::Release() {
  mapping_ = {};
  if (slot_ < 0) return;
  slot_in_use[std::exchange(slot_, -1)].store(false, std::memory_order_release);
}

void PipePart::Take() {
  if (taken_.empty()) taken_ = buffer_.first(CopyOut(buffer_));
}

int64_t PipePart::CopyOut(MutableBytes to) {
  // Unlike read, it can be told not to wait.
  const iovec piece{to.data(), std::min(to.size(), in_pipe_)};
  const auto count = static_cast<size_t>(std::max<int64_t>(
      sys::Call(SYS_vmsplice, pipe_, &piece, 1, SPLICE_F_NONBLOCK), 0));
  in_pipe_ = count == piece.iov_len ? in_pipe_ - count : 0;
  return static_cast<int64_t>(count);
}

void PipePart::Keep(Bytes bytes) {
  const size_t kept = taken_.size();
  std::ranges::copy(bytes, buffer_.subspan(kept).begin());
  taken_ = buffer_.first(kept + bytes.size());
}

int64_t AwaitPipeBytes(int pipe, unsigned flags) {
  for (;;) {
    if (const int count = CountBytes(pipe)) return count;
    const uint32_t events = sys::PollNow(pipe, POLLIN);
    if ((events & POLLNVAL) != 0) return -EBADF;
    if (events == POLLHUP) return 0;
    if (events != 0) continue;
    if (const int64_t error = Wait(pipe, POLLIN, flags)) return error;
  }
}

int64_t AwaitPipeRoom(int pipe, int64_t capacity, size_t wanted,
                      unsigned flags) {
  for (;;) {
    const uint32_t events = sys::PollNow(pipe, POLLOUT);
    if ((events & POLLERR) != 0) return -EPIPE;
    // Each page may hold as little as a byte, so only the next is certain.
    if ((events & POLLOUT) != 0) {
      return wanted > PIPE_BUF && CountBytes(pipe) == 0 ? capacity : PIPE_BUF;
    }
    if (const int64_t error = Wait(pipe, POLLOUT, flags)) return error;
    capacity = sys::Call(SYS_fcntl, pipe, F_GETPIPE_SZ);
  }
}

void WriteAllToPipe(int pipe, Bytes bytes) {
  while (!bytes.empty()) {
    const int64_t count =
        sys::Call(SYS_write, pipe, bytes.data(), bytes.size());
    if (count < 0 && count != -EAGAIN && count != -EINTR) return;
    pollfd entry{.fd = pipe, .events = POLLOUT};
    if (count == -EAGAIN) sys::Call(SYS_ppoll, &entry, 1, nullptr, nullptr);
    bytes = bytes.subspan(std::max<int64_t>(count, 0));
  }
}

}  // namespace smcsock
