// What upgrade and hand-back ask of the kernel's TCP socket.

#ifndef SMCSOCK_SMC_TCP_TCP_H_
#define SMCSOCK_SMC_TCP_TCP_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/clock.h"
#include "smc/tcp/tcp_input.h"

namespace smcsock::tcp {

bool IsTcp(int fd);
bool IsEstablished(int fd);
// Whether this end called connect, for a socket that was passed to us.
std::optional<bool> IsOpener(int fd);

// How many bytes have been written to and read from the socket, by anyone.
// Null once that direction has ended. The opener's count includes its SYN.
std::optional<uint64_t> WriteOffset(int fd, bool is_opener);
std::optional<uint64_t> ReadOffset(int fd);
// `counted` is the least that has been read.
TcpInput::State LookAtInput(int fd, uint64_t counted);
// Whether a FIN or a reset has come.
bool InputHasEnded(int fd);
struct Output {
  uint64_t acknowledged = 0;
  size_t queued = 0;
};
Output LookAtOutput(int fd, bool is_opener);
size_t Unread(int fd);
size_t Unacknowledged(int fd);

// What a read would meet first. Only kNothing can change to something else,
// until the socket is read.
enum class Input : uint8_t { kNothing, kBytesOrEnd, kUrgentMark };
Input NextInput(int fd);

// The most that Resend is sure to manage once the send queue is empty, and
// what it is sure to manage now.
size_t ResendCapacity(int fd);
size_t ResendCapacityNow(int fd);
// Whether a good part of the send buffer waits for the reader.
bool HasBacklog(int fd);

// Writes `first` and `second` without blocking, enlarging the send buffer for
// the moment if it must. Any error but EAGAIN is the socket's, which the call
// has then taken from the application.
struct [[nodiscard]] Resent {
  size_t count = 0;
  int error = 0;
};
Resent Resend(int fd, Bytes first, Bytes second);
bool IsCorked(int fd);
// Sends what TCP_CORK, MSG_MORE or Nagle's algorithm is holding back.
void Push(int fd);

// Gives every epoll set that has the socket an edge, if it is writable.
void WakeWatchers(int fd);

// Aborts the connection for every holder of the socket. Returns whether the
// kernel will report ECONNRESET to one of them. If it has no error to report,
// as after both FINs, reads give ENOTCONN until EndAfterReset. Otherwise the
// stream would seem to have ended well to a holder without the library.
bool Reset(int fd);
// Makes reads give the end of the stream, as they do after a reset's error.
void EndAfterReset(int fd);

struct Blocking {
  bool nonblocking = false;
  Nanos receive_timeout = kNever;
  Nanos send_timeout = kNever;
};
Blocking GetBlocking(int fd);

}  // namespace smcsock::tcp

#endif  // SMCSOCK_SMC_TCP_TCP_H_
