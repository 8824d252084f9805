#include "smc/socket/syn/echo.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "base/sys.h"
#include "smc/protocol/four_tuple.h"
#include "smc/socket/syn/credit.h"
#include "smc/socket/syn/error_queue.h"
#include "smc/tcp/tcp.h"

namespace smcsock::syn {
namespace {

using enum Record::Stamp;

constexpr uint8_t kEstablished = 1;
constexpr uint8_t kClosed = 7;
// A path that has never been quicker leaves this host, however busy that is.
constexpr Nanos kLongestRoundTrip = 10 * kMillisecond;
// So little leaves at once, within any first window.
constexpr size_t kLargestStamp = 8 << 10;
// Each moves the IPv4 id, and the proof can correct it only so far.
constexpr uint32_t kMostAcks = 7;
constexpr uint8_t kLooksAtFirst = 2;
constexpr uint8_t kLooksPerRequest = 16;
constexpr uint8_t kHopefulRequests = 3;
// Long enough for a delayed ACK and a retransmission.
constexpr Nanos kLastEchoTime = kSecond;

constinit Credit credit;
constinit std::atomic<uint64_t> drains{0};

tcp_info Info(int fd) {
  return sys::GetOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
}

uint64_t Sent(const tcp_info& info) {
  return info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
}

uint32_t BareAcks(const tcp_info& info) {
  return info.tcpi_segs_out - info.tcpi_data_segs_out;
}

// Null unless the echo is sure to be of the last data that has been sent.
std::optional<Fields> SynBefore(const Segment& echo, const tcp_info& info,
                                const Record::Plain& plain) {
  if (Sent(info) != plain.stamp_end || info.tcpi_snd_mss == 0 ||
      BareAcks(info) - plain.acks_before_stamp > kMostAcks) {
    return std::nullopt;
  }
  Fields syn = echo.fields;
  syn.sequence += echo.payload - plain.stamp_end - 1;
  // The id counts every segment of the connection.
  if (syn.is_v4) {
    const uint32_t segments =
        (echo.payload + info.tcpi_snd_mss - 1) / info.tcpi_snd_mss;
    syn.label = (syn.label + segments - info.tcpi_segs_out) & 0xffff;
  }
  if (syn.timestamp != 0) {
    syn.timestamp -=
        (Now() - plain.connected_at) / kMillisecond - info.tcpi_last_data_sent;
  }
  return syn;
}

bool Drain(int fd, Record& record, std::optional<Segment>* last = nullptr) {
  const Echoes echoes = TakeEchoes(fd);
  if (echoes.any) record.last_drain = ++drains;
  if (last != nullptr) *last = echoes.last;
  return echoes.any;
}

void EndEchoing(Record& record) {
  const Record::Plain& plain = record.plain;
  record.stamp = plain.syn || plain.looks_left == 0 ? kUnwanted : kWanted;
  --echoing_sockets;
}

// Takes the echoes so far, and notes whether more can come.
void Collect(int fd, Record& record) {
  if (record.stamp != kEchoing) return;
  Record::Plain& plain = record.plain;
  // First, so that an acknowledgement vouches for the drain that follows.
  const tcp_info info = Info(fd);
  std::optional<Segment> echo;
  Drain(fd, record, &echo);
  if (echo && !plain.syn) plain.syn = SynBefore(*echo, info, plain);
  // The kernel counts the SYN among the acknowledged bytes.
  if (info.tcpi_bytes_acked <= plain.stamp_end && info.tcpi_state != kClosed) {
    return;
  }
  EndEchoing(record);
}

// Another holder of the socket would not know that it has to filter its waits.
bool MayStamp(Socket& socket, const Record::Plain& plain) {
  return plain.connected_at != 0 && !plain.never_stamp && !socket.pinned() &&
         !socket.shared() && !socket.leased();
}

}  // namespace

void OnConnect(Socket& socket, const sockaddr* address, socklen_t size,
               Nanos began) {
  if (socket.connected() || socket.pinned()) return;
  sockaddr_storage copy{};
  std::memcpy(&copy, address, std::min<size_t>(size, sizeof copy));
  const std::optional<Endpoint> destination = Endpoint::From(copy);
  const LockedRecord record(socket);
  if (!record || !destination) return;
  Record::Plain& plain = record->plain;
  plain.connected_at = began;
  plain.destination = Credit::KeyOf(*destination);
  if (!credit.Spend(plain.destination)) return;
  plain.looks_left = kLooksAtFirst;
  record->stamp = kWanted;
}

std::optional<int64_t> Stamp(Socket& socket, Record& record, StampedSend send) {
  const int fd = socket.fd();
  Record::Plain& plain = record.plain;
  Collect(fd, record);
  if (record.stamp != kWanted) return std::nullopt;
  if (plain.looks_left == 0 || !MayStamp(socket, plain)) {
    record.stamp = kUnwanted;
    return std::nullopt;
  }
  --plain.looks_left;
  const tcp_info info = Info(fd);
  if (info.tcpi_state != kEstablished || info.tcpi_notsent_bytes != 0 ||
      info.tcpi_snd_mss == 0 ||
      info.tcpi_min_rtt > kLongestRoundTrip / kMicrosecond) {
    return std::nullopt;
  }
  ++echoing_sockets;
  record.stamp = kEchoing;
  // Whole segments, so that a longer write leaves as it would have in one.
  const size_t limit = std::max<size_t>(kLargestStamp / info.tcpi_snd_mss, 1) *
                       info.tcpi_snd_mss;
  StampRequest request;
  const int64_t count = send(limit, request.header());
  if (count > 0) {
    plain.acks_before_stamp = BareAcks(info);
    plain.stamp_end = Sent(info) + count;
    Collect(fd, record);
    return count;
  }
  EndEchoing(record);
  // The call has taken these from the socket. Any other comes again if true.
  const bool taken = count == -ECONNRESET || count == -EPIPE ||
                     count == -ETIMEDOUT || count == -ECONNABORTED ||
                     count == -EHOSTUNREACH || count == -ENETUNREACH;
  return taken ? std::optional(count) : std::nullopt;
}

Reason RequestEcho(Socket& socket, Record& record) {
  Record::Plain& plain = record.plain;
  Collect(socket.fd(), record);
  if (plain.syn) {
    return record.stamp == kEchoing ? Reason::kLittleTraffic : Reason::kNone;
  }
  if (!MayStamp(socket, plain)) {
    return socket.shared() ? Reason::kShared : Reason::kUnproven;
  }
  if (plain.requests == 0) credit.OnMiss(plain.destination);
  plain.looks_left = kLooksPerRequest;
  if (record.stamp == kUnwanted) record.stamp = kWanted;
  if (plain.requests == kHopefulRequests) return Reason::kUnproven;
  ++plain.requests;
  return Reason::kLittleTraffic;
}

bool MayEcho(Socket& socket) {
  Record* record = FindRecord(socket);
  if (record == nullptr) return false;
  Collect(socket.fd(), *record);
  return record->stamp == kEchoing;
}

void OnProof(const Record& record) { credit.OnProof(record.plain.destination); }

void StopEchoes(Socket& socket) {
  if (!Enabled()) return;
  const Nanos deadline = Now() + kLastEchoTime;
  for (Nanos pause = 50 * kMicrosecond;; pause += pause / 2) {
    {
      const LockedRecord record(socket);
      if (!record) return;
      record->plain.never_stamp = true;
      Collect(socket.fd(), *record);
      if (record->stamp != kEchoing) return;
      // A stray echo does less harm than taking the application's entries.
      if (Now() >= deadline) {
        socket.MarkPinned(Reason::kUnproven);
        return EndEchoing(*record);
      }
      tcp::Push(socket.fd());
    }
    sys::SleepFor(std::min(pause, 5 * kMillisecond));
  }
}

void BeforeOption(Socket& socket, int level, int name) {
  const bool needs_quiet =
      level == SOL_SOCKET
          ? name == SO_TIMESTAMPING_OLD || name == SO_TIMESTAMPING_NEW ||
                name == SO_ZEROCOPY
          : level == IPPROTO_TCP && (name == TCP_ULP || name == TCP_REPAIR);
  if (needs_quiet) StopEchoes(socket);
}

uint64_t DrainCount() { return drains; }

// In this order, since a socket is drained before it stops echoing.
bool AnyEchoSince(uint64_t since) {
  return echoing_sockets != 0 || drains != since;
}

bool EchoedSince(Socket& socket, uint64_t since) {
  const Record* found = FindRecord(socket);
  if (found == nullptr) return false;
  if (found->stamp == kEchoing) {
    if (const LockedRecord record(socket); record)
      Collect(socket.fd(), *record);
  }
  return found->last_drain > since;
}

bool HasTrueError(Socket& socket) {
  const LockedRecord record(socket);
  if (!record) return false;
  if (socket.tcp().has_error()) return true;
  while ((sys::PollNow(socket.fd(), 0) & POLLERR) != 0) {
    if (record->stamp != kEchoing || !Drain(socket.fd(), *record)) return true;
  }
  return false;
}

}  // namespace smcsock::syn
