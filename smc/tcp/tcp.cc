#include "smc/tcp/tcp.h"

#include <fcntl.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>

#include "base/private_fd.h"
#include "base/settings.h"
#include "base/sys.h"

namespace smcsock::tcp {
namespace {

constexpr uint8_t kEstablished = 1;
constexpr uint8_t kFinWait1 = 4;
constexpr uint8_t kFinWait2 = 5;
constexpr uint8_t kCloseWait = 8;
constexpr int kSendBufferLocked = 1;  // SOCK_SNDBUF_LOCK
constexpr int kSamples = 100;

tcp_info Info(int fd) {
  return sys::GetOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
}

size_t Count(int fd, int request) {
  int count = 0;
  sys::Call(SYS_ioctl, fd, request, &count);
  return std::max(count, 0);
}

// What SO_SNDBUF can be raised to. The sysctl's file may be out of reach.
size_t LargestSendBuffer() {
  static constinit std::atomic<size_t> largest{0};
  if (largest == 0) {
    const PrivateFd probe = PrivateFd::OpenBriefly([] {
      return sys::Call(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    });
    sys::SetIntOption(probe.get(), SOL_SOCKET, SO_SNDBUF, INT_MAX / 2);
    largest =
        std::max(sys::GetIntOption(probe.get(), SOL_SOCKET, SO_SNDBUF), 0);
  }
  return largest;
}

// Returns 0 or an errno value, and leaves in `pieces` what did not go.
int SendPieces(int fd, std::array<iovec, 2>& pieces) {
  while (pieces[0].iov_len + pieces[1].iov_len > 0) {
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    int64_t sent =
        sys::Call(SYS_sendmsg, fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0) return static_cast<int>(-sent);
    for (iovec& piece : pieces) {
      const size_t part = std::min<size_t>(sent, piece.iov_len);
      piece = {static_cast<char*>(piece.iov_base) + part, piece.iov_len - part};
      sent -= static_cast<int64_t>(part);
    }
  }
  return 0;
}

bool HasEnded(const tcp_info& info) {
  return info.tcpi_state != kEstablished && info.tcpi_state != kFinWait1 &&
         info.tcpi_state != kFinWait2;
}

// The kernel counts a FIN as a byte, and after a reset it does not say whether
// there was one. Then the offset may be one too low.
TcpInput::State InputOf(const tcp_info& info, size_t queued) {
  const bool ended = HasEnded(info);
  const uint64_t received = info.tcpi_bytes_received;
  return {received - std::min<uint64_t>(received, queued + ended), queued,
          ended};
}

// Null if bytes keep arriving.
std::optional<TcpInput::State> SampleInput(int fd) {
  for (int i = 0; i < kSamples; ++i) {
    const uint64_t before = Info(fd).tcpi_bytes_received;
    const size_t queued = Unread(fd);
    const tcp_info after = Info(fd);
    if (after.tcpi_bytes_received == before) return InputOf(after, queued);
  }
  return std::nullopt;
}

// The kernel charges the send buffer for each packet's bookkeeping too, and
// without segmentation offload each segment is a packet.
size_t Payload(int fd, size_t buffer) {
  constexpr size_t kOverhead = 1280;
  const size_t segment = Info(fd).tcpi_snd_mss;
  return std::min(buffer / 2, buffer * segment / (segment + kOverhead));
}

struct SendMemory {
  bool backlog() const { return queued > size / 4; }
  size_t free() const { return size - std::min(size, queued); }

  size_t size = 0;
  size_t queued = 0;
};

SendMemory LookAtSendMemory(int fd) {
  const auto memory = sys::GetOption<std::array<uint32_t, SK_MEMINFO_VARS>>(
      fd, SOL_SOCKET, SO_MEMINFO);
  return {memory[SK_MEMINFO_SNDBUF], memory[SK_MEMINFO_WMEM_QUEUED]};
}

Nanos GetTimeout(int fd, int name) {
  const auto value = sys::GetOption<timeval>(fd, SOL_SOCKET, name);
  const Nanos time = FromTimespec({value.tv_sec, value.tv_usec * kMicrosecond});
  return time == 0 ? kNever : time;
}

}  // namespace

bool IsTcp(int fd) {
  // A raw socket may have the same protocol.
  return sys::GetIntOption(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
         Info(fd).tcpi_state != 0;
}

bool IsEstablished(int fd) { return Info(fd).tcpi_state == kEstablished; }

std::optional<bool> IsOpener(int fd) {
  const tcp_info info = Info(fd);
  const uint64_t payload =
      info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
  const std::optional<uint64_t> counted = WriteOffset(fd, false);
  if (!counted || *counted - payload > 1) return std::nullopt;
  return *counted != payload;
}

std::optional<uint64_t> WriteOffset(int fd, bool is_opener) {
  for (int i = 0; i < kSamples; ++i) {
    const uint64_t before = Info(fd).tcpi_bytes_acked;
    const size_t queued = Unacknowledged(fd);
    const tcp_info after = Info(fd);
    if (after.tcpi_state != kEstablished && after.tcpi_state != kCloseWait)
      break;
    if (after.tcpi_bytes_acked == before) return before + queued - is_opener;
  }
  return std::nullopt;
}

std::optional<uint64_t> ReadOffset(int fd) {
  const std::optional<TcpInput::State> input = SampleInput(fd);
  return input && !input->ended ? std::optional(input->offset) : std::nullopt;
}

TcpInput::State LookAtInput(int fd, uint64_t counted) {
  const size_t queued = Unread(fd);
  TcpInput::State input = InputOf(Info(fd), queued);
  if (input.offset == counted && !input.ended) return input;
  input = SampleInput(fd).value_or(TcpInput::State{counted, queued});
  // The queue's length stops at an urgent mark, unless urgent data is inline.
  if (input.offset > counted &&
      sys::GetIntOption(fd, SOL_SOCKET, SO_OOBINLINE) == 0) {
    sys::SetIntOption(fd, SOL_SOCKET, SO_OOBINLINE, 1);
    const std::optional<TcpInput::State> whole = SampleInput(fd);
    sys::SetIntOption(fd, SOL_SOCKET, SO_OOBINLINE, 0);
    input.offset = std::min(input.offset, whole ? whole->offset : counted);
  }
  input.offset = std::max(input.offset, counted);
  return input;
}

bool InputHasEnded(int fd) { return HasEnded(Info(fd)); }

Output LookAtOutput(int fd, bool is_opener) {
  Output output;
  for (int i = 0; i < kSamples; ++i) {
    const uint64_t acknowledged = Info(fd).tcpi_bytes_acked;
    output = {acknowledged - std::min<uint64_t>(acknowledged, is_opener),
              Unacknowledged(fd)};
    if (Info(fd).tcpi_bytes_acked == acknowledged) break;
  }
  return output;
}

size_t Unread(int fd) { return Count(fd, SIOCINQ); }
size_t Unacknowledged(int fd) { return Count(fd, SIOCOUTQ); }

// In this order: a mark never appears among bytes that have already arrived,
// and no bytes follow the end.
Input NextInput(int fd) {
  const bool arrived =
      (sys::PollNow(fd, POLLRDHUP) & ~POLLERR) != 0 || Unread(fd) > 0;
  if (Count(fd, SIOCATMARK) != 0) return Input::kUrgentMark;
  return arrived ? Input::kBytesOrEnd : Input::kNothing;
}

size_t ResendCapacity(int fd) {
  const size_t buffer =
      std::max(sys::GetIntOption(fd, SOL_SOCKET, SO_SNDBUF), 0);
  const int locks = sys::GetIntOption(fd, SOL_SOCKET, SO_BUF_LOCK);
  const bool chosen = locks < 0 || (locks & kSendBufferLocked) != 0;
  const size_t capacity =
      Payload(fd, chosen ? buffer : std::max(buffer, LargestSendBuffer()));
  // A re-send must not leave more unsent than the application allows.
  const int unsent = sys::GetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT);
  return unsent > 0 ? std::min(capacity, std::max<size_t>(unsent, kMinRingSize))
                    : capacity;
}

size_t ResendCapacityNow(int fd) {
  const SendMemory memory = LookAtSendMemory(fd);
  return memory.backlog() ? Payload(fd, memory.free()) : ResendCapacity(fd);
}

bool HasBacklog(int fd) { return LookAtSendMemory(fd).backlog(); }

Resent Resend(int fd, Bytes first, Bytes second) {
  const size_t size = first.size() + second.size();
  // The connection is over. Leave its error for the application.
  if ((sys::PollNow(fd, 0) & (POLLERR | POLLHUP)) != 0) return {size};
  std::array<iovec, 2> pieces = {
      {{const_cast<std::byte*>(first.data()), first.size()},
       {const_cast<std::byte*>(second.data()), second.size()}}};
  int error = SendPieces(fd, pieces);
  const auto result = [&] {
    return Resent{size - pieces[0].iov_len - pieces[1].iov_len, error};
  };
  if (error != EAGAIN) return result();

  // What is queued stays queued when the limits go back, so the application
  // sees its own settings again, and autotuning resumes.
  const int buffer = sys::GetIntOption(fd, SOL_SOCKET, SO_SNDBUF);
  const int locks = sys::GetIntOption(fd, SOL_SOCKET, SO_BUF_LOCK);
  const int lowat = sys::GetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT);
  const bool raise = static_cast<size_t>(buffer) < LargestSendBuffer();
  if (raise) sys::SetIntOption(fd, SOL_SOCKET, SO_SNDBUF, INT_MAX / 2);
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
  error = SendPieces(fd, pieces);
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, lowat);
  if (raise) {
    sys::SetIntOption(fd, SOL_SOCKET, SO_SNDBUF, buffer / 2);
    sys::SetIntOption(fd, SOL_SOCKET, SO_BUF_LOCK, locks);
  }
  return result();
}

bool IsCorked(int fd) {
  return sys::GetIntOption(fd, IPPROTO_TCP, TCP_CORK) > 0;
}

void Push(int fd) {
  if (Count(fd, SIOCOUTQNSD) == 0) return;
  // Setting this option pushes once, even through a cork.
  const int no_delay = sys::GetIntOption(fd, IPPROTO_TCP, TCP_NODELAY);
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  if (no_delay == 0) sys::SetIntOption(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}

void WakeWatchers(int fd) {
  sys::SetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                    sys::GetIntOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT));
}

bool Reset(int fd) {
  const bool had_error = (sys::PollNow(fd, 0) & POLLERR) != 0;
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  sys::Call(SYS_connect, fd, &nowhere, sizeof nowhere);
  if ((sys::PollNow(fd, 0) & POLLERR) == 0) return false;
  EndAfterReset(fd);
  // An earlier error stays in place of ours, and may be EPIPE.
  return !had_error;
}

// The call fails, but marks the socket as a received reset would.
void EndAfterReset(int fd) { sys::Call(SYS_shutdown, fd, SHUT_RDWR); }

Blocking GetBlocking(int fd) {
  return {(sys::Call(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) != 0,
          GetTimeout(fd, SO_RCVTIMEO), GetTimeout(fd, SO_SNDTIMEO)};
}

}  // namespace smcsock::tcp
