#include "smc/syscalls/tcp_info.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/bytes.h"
#include "base/sys.h"
#include "smc/io/transfer.h"
#include "smc/state/publisher.h"

namespace smcsock::syscalls {
namespace {

// <netinet/tcp.h> names the states, but its tcp_info lacks the byte counts.
enum State : uint8_t {
  kEstablished = 1,
  kFinWait1 = 4,
  kFinWait2 = 5,
  kClose = 7,
  kCloseWait = 8,
};

uint64_t RingBytes(state::Direction& way) {
  return state::Get(way.traffic.shm_bytes) + state::Get(way.traffic.rdma_bytes);
}

uint64_t AllBytes(state::Direction& way) {
  return state::Get(way.traffic.tcp_bytes) + RingBytes(way);
}

// What the application has moved, and the length of a queue at that moment.
struct Sample {
  uint64_t moved;
  uint64_t queued;
};

Sample Take(const Call& call, state::Direction& way, uint32_t command,
            int64_t (*ask)(const Call&, KernelCall)) {
  constexpr int kTries = 4;  // Another thread may be moving bytes.
  const auto kernel = [&]() -> int64_t {
    int queued = 0;
    sys::Call(SYS_ioctl, call.fd, command, &queued);
    return queued;
  };
  for (int tries = 1;; ++tries) {
    const uint64_t moved = AllBytes(way);
    const uint64_t queued = std::max<int64_t>(ask(call, kernel), 0);
    if (AllBytes(way) == moved || tries == kTries) return {moved, queued};
  }
}

// The kernel's own count includes what other holders of the socket have moved.
// It is never too high, because TCP repeats a ring's byte at most once.
void Raise(__u64& count, uint64_t whole, uint64_t less = 0) {
  count = std::max<uint64_t>(count, whole - std::min(whole, less));
}

}  // namespace

void AddRingBytes(const Call& call, void* info, size_t size) {
  state::Connection& record = call.socket.record();
  if (size <= offsetof(tcp_info, tcpi_bytes_acked) ||
      state::Get(record.kind) != state::Kind::kConnection ||
      (!call.socket.leased() &&
       RingBytes(record.sent) + RingBytes(record.received) == 0)) {
    return;
  }
  tcp_info copy{};
  size = std::min(size, sizeof copy);
  std::memcpy(&copy, info, size);
  // The kernel counts the opener's SYN, and each FIN, as a byte.
  const uint8_t state = copy.tcpi_state;
  const bool syn = call.socket.tcp().is_opener();
  const bool own_fin = state != kEstablished && state != kCloseWait;
  const bool peer_fin =
      state != kEstablished && state != kFinWait1 && state != kFinWait2;

  const Sample in = Take(call, record.received, FIONREAD, CountUnread);
  Raise(copy.tcpi_bytes_received, in.moved + in.queued + peer_fin);
  const Sample out = Take(call, record.sent, SIOCOUTQ, CountUnacknowledged);
  Raise(copy.tcpi_bytes_acked, out.moved + syn + own_fin, out.queued);
  Raise(copy.tcpi_bytes_sent, out.moved + copy.tcpi_bytes_retrans,
        std::min<uint64_t>(out.queued, copy.tcpi_notsent_bytes));
  std::memcpy(info, &copy, size);
}

bool IsPathMtu(int level, int name) {
  return level == IPPROTO_IPV6 ? name == IPV6_MTU || name == IPV6_PATHMTU
                               : level == IPPROTO_IP && name == IP_MTU;
}

int64_t GetPathMtu(const Call& call, int name, void* value, socklen_t* size,
                   KernelCall real) {
  const int64_t error = real();
  if (error != -ENOTCONN || state::Get(call.socket.record().upgrades) == 0) {
    return error;
  }
  const auto info = sys::GetOption<tcp_info>(call.fd, IPPROTO_TCP, TCP_INFO);
  if (info.tcpi_state == kClose) return error;
  const ip6_mtuinfo whole{.ip6m_mtu = info.tcpi_pmtu};
  const Bytes answer = name == IPV6_PATHMTU
                           ? std::as_bytes(std::span(&whole, 1))
                           : std::as_bytes(std::span(&whole.ip6m_mtu, 1));
  *size = std::min<socklen_t>(*size, answer.size());
  return *size == 0 || sys::TryCopy(value, answer.data(), *size) != nullptr
             ? 0
             : -EFAULT;
}

}  // namespace smcsock::syscalls
