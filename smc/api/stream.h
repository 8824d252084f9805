// The API's view of one connection: timeouts for each call, and zero copy that
// falls back to a buffer. Results are a count or -errno.

#ifndef SMCSOCK_SMC_API_STREAM_H_
#define SMCSOCK_SMC_API_STREAM_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/signal_deferral.h"
#include "smc/api/timeout.h"
#include "smc/io/buffers.h"
#include "smc/io/zero_copy.h"
#include "smc/socket/socket.h"

namespace smcsock::api {

// Waits for poll `events` on any descriptor. Returns 0, -EAGAIN or -EINTR.
int WaitFor(int fd, int16_t events, Timeout& timeout);

// Destroy either class inside a SignalDeferral.
class alignas(kCacheLine) Sender {
 public:
  Sender(Socket& socket, int fd) : socket_(socket), fd_(fd) {}

  int64_t Send(Buffers buffers, Timeout timeout);
  int64_t Send(const void* data, size_t size, Timeout timeout);
  int64_t Reserve(void** data, size_t size, Timeout timeout) {
    if (size > small_room_) return ReserveAny(data, size, timeout);
    reserved_ = {small_.data(), size};
    *data = small_.data();
    return static_cast<int64_t>(size);
  }
  [[gnu::always_inline]] int64_t Commit(size_t size, Timeout timeout) {
    size_t room = 0;
    // The difference wraps for a size of 0.
    if (reserved_.data() != small_.data() || size - 1 >= reserved_.size() ||
        !CommitCopy(socket_, reserved_.first(size), room)) {
      return CommitAny(size, timeout);
    }
    reserved_ = {};
    small_room_ = std::min(room, small_.size());
    return static_cast<int64_t>(size);
  }
  void ResetAfterFork();

 private:
  int64_t SendAll(Buffers buffers, Timeout& timeout);
  int64_t ReserveAny(void** data, size_t size, Timeout timeout);
  int64_t CommitAny(size_t size, Timeout timeout);

  Socket& socket_;
  const int fd_;
  MutableBytes reserved_;  // In the loan, or else in one of the buffers.
  // How much of small_ the ring is known to have room for, so that its commit
  // will not wait. It is 0 while there is a loan.
  size_t small_room_ = 0;
  RingLoan loan_;
  std::vector<std::byte> buffer_;
  alignas(kCacheLine) std::array<std::byte, kLargestCopied> small_{};
};

// Viewed bytes stay in the stream, even on TCP, where they are only peeked at.
// So nothing is lost if the socket is released or inherited.
class alignas(kCacheLine) Receiver {
 public:
  Receiver(Socket& socket, int fd) : socket_(socket), fd_(fd) {}

  int64_t Receive(Buffers buffers, Timeout timeout);
  int64_t Receive(void* data, size_t size, Timeout timeout);
  int64_t View(const void** data, Timeout timeout) {
    if (loan_.lease == nullptr || (viewed_ = ViewAgain(loan_)).empty()) {
      return ViewAny(data, timeout);
    }
    *data = viewed_.data();
    return static_cast<int64_t>(viewed_.size());
  }
  [[gnu::always_inline]] int Consume(size_t size) {
    if (size > viewed_.size()) return -EINVAL;
    if (size == 0 || !smcsock::Consume(socket_, loan_, size)) {
      return ConsumeLater(size);
    }
    // The ring has unread bytes, so keeping the loan for them holds up nothing.
    if (size == std::exchange(viewed_, {}).size()) EndLoan();
    return 0;
  }
  // Takes off the stream what has been consumed but was not there just then,
  // because the peer had yet to send it again after a hand-back.
  int Settle(Timeout& timeout) { return owed_ == 0 ? 0 : Discard(timeout); }
  void ResetAfterFork();

 private:
  int64_t ReceiveSome(Buffers buffers, int flags, Timeout& timeout);
  int Discard(Timeout& timeout);
  int64_t Look(Timeout& timeout);
  int64_t ViewAny(const void** data, Timeout timeout);
  int ConsumeLater(size_t size);
  void EndLoan() {
    if (loan_.lease == nullptr) return;
    const SignalDeferral deferral;
    loan_.lease.reset();
  }

  Socket& socket_;
  const int fd_;
  Bytes viewed_;
  Bytes peeked_;  // What a consume left in the buffer, for the next view.
  size_t owed_ = 0;
  RingLoan loan_;  // Held only while peeked_ is empty and nothing is owed.
  std::vector<std::byte> buffer_;
  alignas(kCacheLine) std::array<std::byte, kLargestCopied> small_{};
};

}  // namespace smcsock::api

#endif  // SMCSOCK_SMC_API_STREAM_H_
