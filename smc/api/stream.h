// The API's view of one connection: timeouts for each call, and zero copy that
// falls back to a buffer. Results are a count or -errno.

#ifndef SMCSOCK_SMC_API_STREAM_H_
#define SMCSOCK_SMC_API_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/clock.h"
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
  int64_t Reserve(void** data, size_t size, Timeout timeout);
  int64_t Commit(size_t size, Timeout timeout);
  void ResetAfterFork();

 private:
  int64_t SendAll(Buffers buffers, Timeout& timeout);

  Socket& socket_;
  const int fd_;
  MutableBytes reserved_;  // In the loan, or else in the buffer.
  RingLoan loan_;
  std::vector<std::byte> buffer_;
};

// Viewed bytes stay in the stream, even on TCP, where they are only peeked at.
// So nothing is lost if the socket is released or inherited.
class alignas(kCacheLine) Receiver {
 public:
  Receiver(Socket& socket, int fd) : socket_(socket), fd_(fd) {}

  int64_t Receive(Buffers buffers, Timeout timeout);
  int64_t Receive(void* data, size_t size, Timeout timeout);
  int64_t View(const void** data, Timeout timeout);
  int Consume(size_t size);
  // Takes off the stream what has been consumed but was not there just then,
  // because the peer had yet to send it again after a hand-back.
  int Settle(Timeout& timeout) { return owed_ == 0 ? 0 : Discard(timeout); }
  void ResetAfterFork();

 private:
  int64_t ReceiveSome(Buffers buffers, int flags, Timeout& timeout);
  int Discard(Timeout& timeout);
  int64_t Look(Timeout& timeout);

  Socket& socket_;
  const int fd_;
  Bytes viewed_;
  Bytes peeked_;  // What a consume left in the buffer, for the next view.
  size_t owed_ = 0;
  RingLoan loan_;
  std::vector<std::byte> buffer_;
};

}  // namespace smcsock::api

#endif  // SMCSOCK_SMC_API_STREAM_H_
