#include "smc/api/stream.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/io/quick.h"
#include "smc/io/transfer.h"
#include "smc/lease/lease.h"
#include "smc/wait/echo_filter.h"

namespace smcsock::api {
namespace {

// The most that a reservation or a view holds while it is on TCP.
constexpr size_t kBufferSize = 64 << 10;

// An endless wait is left to the socket, which needs fewer calls for it. If the
// descriptor is non-blocking, that gives EAGAIN, and we wait after all.
int BlockingFlag(const Timeout& timeout) {
  return timeout.forever() ? 0 : MSG_DONTWAIT;
}

void Replace(RingLoan& loan, RingLoan next = {}) {
  const SignalDeferral deferral;
  loan = std::move(next);
}

MutableBytes Provide(std::vector<std::byte>& buffer, size_t size) {
  if (buffer.size() < size) {
    const SignalDeferral deferral;
    buffer.resize(size);
  }
  return {buffer.data(), size};
}

void Free(std::vector<std::byte>& buffer) {
  if (buffer.empty()) return;
  const SignalDeferral deferral;
  std::vector<std::byte>().swap(buffer);
}

}  // namespace

int WaitFor(int fd, int16_t events, Timeout& timeout) {
  const Nanos left = timeout.Left();
  if (left == 0) return -EAGAIN;
  pollfd request = {.fd = fd, .events = events};
  const int count = echo_filter::Poll({&request, 1}, left, nullptr, [&] {
    timespec limit = ToTimespec(left);
    return static_cast<int>(sys::CallCancellable(
        SYS_ppoll, &request, 1, left == kNever ? nullptr : &limit, nullptr));
  });
  return count == 0 ? -EAGAIN : std::min(count, 0);
}

int64_t Sender::SendAll(Buffers buffers, Timeout& timeout) {
  const int flags = MSG_NOSIGNAL | BlockingFlag(timeout);
  int64_t total = 0;
  while (buffers.remaining() > 0) {
    int64_t result = smcsock::Send({socket_, fd_, flags}, buffers, [&] {
      bool whole = false;
      return Buffers(buffers).SendTo(fd_, SIZE_MAX, flags, whole);
    });
    if (result > 0) {
      total += result;
      if (static_cast<size_t>(result) == buffers.remaining()) break;
      buffers.Skip(result);
    } else if (result == -EAGAIN) {
      result = WaitFor(fd_, POLLOUT, timeout);
    }
    if (result >= 0) continue;
    if (total == 0) return result;
    if (result != -EAGAIN && result != -EINTR && result != -EPIPE) {
      socket_.tcp().KeepError(static_cast<int>(-result));  // For the next call.
    }
    break;
  }
  return total;
}

int64_t Sender::Send(Buffers buffers, Timeout timeout) {
  small_room_ = 0;
  return reserved_.empty() ? SendAll(buffers, timeout) : -EBUSY;
}

int64_t Sender::Send(const void* data, size_t size, Timeout timeout) {
  small_room_ = 0;
  if (reserved_.empty() && QuickSend(socket_, fd_, data, size, 0)) {
    return static_cast<int64_t>(size);
  }
  return Send(Buffers(data, size), timeout);
}

int64_t Sender::ReserveAny(void** data, size_t size, Timeout timeout) {
  small_room_ = 0;
  reserved_ = {};
  for (;;) {
    Replace(loan_, smcsock::Reserve(socket_, size));
    // A full ring that could be larger is swapped by the send that we commit
    // to.
    if (!loan_.bytes.empty() || !loan_.lease || loan_.lease->CanGrow()) break;
    Replace(loan_);
    if (const int error = WaitFor(fd_, POLLOUT, timeout)) return error;
  }
  if (loan_.bytes.empty()) {
    Replace(loan_);
    reserved_ = Provide(buffer_, std::min(size, kBufferSize));
  } else {
    Free(buffer_);
    reserved_ = loan_.bytes;
  }
  *data = reserved_.data();
  return static_cast<int64_t>(reserved_.size());
}

int64_t Sender::CommitAny(size_t size, Timeout timeout) {
  if (size > reserved_.size()) return -EINVAL;
  auto sent = static_cast<int64_t>(size);
  // Only one attempt is made in place.
  const bool in_place = !std::exchange(loan_.bytes, {}).empty();
  size_t room = 0;
  if (size > 0 && !(in_place && smcsock::Commit(socket_, loan_, size, room))) {
    sent = SendAll(Buffers(reserved_.data(), size), timeout);
  }
  small_room_ = std::min(room, small_.size());
  reserved_ = reserved_.first(size).subspan(std::max<int64_t>(sent, 0));
  if (reserved_.empty()) Replace(loan_);
  return sent;
}

void Sender::ResetAfterFork() {
  std::construct_at(&loan_);  // The ring is the parent's, and is not mapped.
  reserved_ = {};
  small_room_ = 0;
}

int64_t Receiver::ReceiveSome(Buffers buffers, int flags, Timeout& timeout) {
  flags |= BlockingFlag(timeout);
  for (;;) {
    const int64_t count = smcsock::Receive({socket_, fd_, flags}, buffers, [&] {
      return Buffers(buffers).ReceiveFrom(fd_, SIZE_MAX, flags);
    });
    if (count != -EAGAIN) return count;
    if (const int error = WaitFor(fd_, POLLIN, timeout)) return error;
  }
}

int Receiver::Discard(Timeout& timeout) {
  while (owed_ > 0) {
    const int64_t count =
        ReceiveSome(Buffers(nullptr, owed_), MSG_TRUNC, timeout);
    if (count == -EAGAIN || count == -EINTR) return static_cast<int>(count);
    if (count <= 0) {
      owed_ = 0;
      return static_cast<int>(count);
    }
    owed_ -= count;
  }
  return 0;
}

int64_t Receiver::Receive(Buffers buffers, Timeout timeout) {
  if (!viewed_.empty()) return -EBUSY;
  peeked_ = {};
  EndLoan();
  if (const int error = Settle(timeout)) return error;
  return ReceiveSome(buffers, 0, timeout);
}

int64_t Receiver::Receive(void* data, size_t size, Timeout timeout) {
  if (viewed_.empty() && peeked_.empty() && owed_ == 0 &&
      loan_.lease == nullptr) {
    const int64_t count = QuickReceive(socket_, fd_, data, size, 0);
    if (count > 0) return count;
  }
  return Receive(Buffers(data, size), timeout);
}

// Sets viewed_, if it returns more than 0.
[[gnu::always_inline]] inline int64_t Receiver::Look(Timeout& timeout) {
  EndLoan();
  uint32_t epoch = 0;
  viewed_ = smcsock::View(socket_, small_, loan_, epoch);
  if (viewed_.empty() && loan_.lease && timeout.forever()) {
    if (AwaitBytes(socket_, fd_, loan_, epoch)) {
      EndLoan();
      return -EINTR;
    }
    viewed_ = ViewAgain(loan_);
  }
  if (viewed_.empty() && loan_.lease) {
    // Peeking at one byte waits, and follows whatever becomes of the ring.
    EndLoan();
    std::byte first{};
    const int64_t count = ReceiveSome(Buffers(&first, 1), MSG_PEEK, timeout);
    if (count <= 0) return count;
    viewed_ = smcsock::View(socket_, small_, loan_, epoch);
  }
  if (!viewed_.empty()) {
    Free(buffer_);
    return static_cast<int64_t>(viewed_.size());
  }
  EndLoan();
  const MutableBytes space = Provide(buffer_, kBufferSize);
  const int64_t count =
      ReceiveSome(Buffers(space.data(), space.size()), MSG_PEEK, timeout);
  viewed_ = space.first(std::max<int64_t>(count, 0));
  return count;
}

int64_t Receiver::ViewAny(const void** data, Timeout timeout) {
  viewed_ = std::exchange(peeked_, {});
  auto count = static_cast<int64_t>(viewed_.size());
  if (count == 0) {
    if (const int error = Settle(timeout)) return error;
    count = Look(timeout);
  }
  *data = viewed_.data();
  return count;
}

int Receiver::ConsumeLater(size_t size) {
  if (size > 0 && !loan_.lease) peeked_ = viewed_.subspan(size);
  viewed_ = {};
  owed_ += size;
  Timeout none(0);
  const int error = Settle(none);
  EndLoan();
  return error == -EAGAIN || error == -EINTR ? 0 : error;
}

void Receiver::ResetAfterFork() {
  std::construct_at(&loan_);
  viewed_ = peeked_ = {};
  owed_ = 0;
}

}  // namespace smcsock::api
