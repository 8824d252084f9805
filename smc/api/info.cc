// The API's calls that tell a connection's state.

#include <algorithm>
#include <cstring>

#include "base/reason.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "base/version.h"
#include "smc/api/handles.h"
#include "smc/lease/lease.h"
#include "smc/progress/upgrade_request.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"

namespace smcsock::api {
namespace {

static_assert(SMCSOCK_MODE_TCP == static_cast<int>(state::Mode::kTcp) &&
              SMCSOCK_MODE_SHM == static_cast<int>(state::Mode::kShm) &&
              SMCSOCK_MODE_RDMA == static_cast<int>(state::Mode::kRdma));

uint64_t RingBytes(state::Traffic& traffic) {
  return state::Get(traffic.shm_bytes) + state::Get(traffic.rdma_bytes);
}

smcsock_info Describe(Socket& socket) {
  using state::Get;
  const SignalDeferral deferral;
  const Socket::Locked locked(socket);
  state::Connection& record = socket.record();
  const state::Mode mode = Get(record.mode);
  const Reason reason =
      mode == state::Mode::kTcp ? socket.reason() : Reason::kNone;
  return {.mode = static_cast<uint32_t>(mode),
          .reason = ReasonName(reason),
          .reason_text = ReasonText(reason),
          .tcp_bytes_sent = Get(record.sent.traffic.tcp_bytes),
          .tcp_bytes_received = Get(record.received.traffic.tcp_bytes),
          .ring_bytes_sent = RingBytes(record.sent.traffic),
          .ring_bytes_received = RingBytes(record.received.traffic),
          .send_ring_size = Get(record.sent.ring_size),
          .receive_ring_size = Get(record.received.ring_size),
          .upgrades = Get(record.upgrades),
          .hand_backs = Get(record.hand_backs),
          .ring_full_stalls = Get(record.sent.ring_full_stalls)};
}

bool IsUpgraded(Socket& socket) {
  using Path = Lease::Path;
  const SignalDeferral deferral;
  const Socket::Locked locked(socket);
  const Lease* lease = socket.lease();
  if (lease == nullptr || lease->tx_path() != Path::kRing) return false;
  // Reading reaches the ring only after what TCP still holds, and our caller
  // cannot read that while it waits.
  return lease->rx_path() == Path::kRing ||
         (lease->rx_path() == Path::kMerged && tcp::Unread(socket.fd()) > 0);
}

int WaitUpgrade(Socket& socket, Timeout timeout) {
  Claim(socket);
  for (Nanos pause = 50 * kMicrosecond;;
       pause = std::min(2 * pause, 10 * kMillisecond)) {
    Advance(socket);
    if (IsUpgraded(socket)) return 0;
    // One that is still connecting is not writable.
    if (socket.pinned() ||
        (sys::PollNow(socket.fd(), POLLOUT | POLLRDHUP) != 0 &&
         !tcp::IsEstablished(socket.fd()))) {
      return -ENOTSUP;
    }
    socket.trigger().Urge();
    RequestUpgrade(socket);
    const Nanos left = timeout.Left();
    if (left == 0) return -EAGAIN;
    const timespec nap = ToTimespec(std::min(pause, left));
    if (sys::CallCancellable(SYS_nanosleep, &nap, nullptr) < 0) return -EINTR;
  }
}

}  // namespace

extern "C" {

const char* smcsock_version() { return kVersion; }

int smcsock_get_info(smcsock_socket* socket, smcsock_info* info, size_t size) {
  const Entry* entry = Find(socket);
  if (entry == nullptr) return -1;
  if (!entry->streams) return Finish(-ENOTCONN);
  if (info == nullptr) return Finish(-EINVAL);
  const smcsock_info found = Describe(entry->socket());
  std::memset(info, 0, size);
  std::memcpy(info, &found, std::min(size, sizeof(found)));
  return 0;
}

int smcsock_wait_upgrade(smcsock_socket* socket, int timeout_ms) {
  const Entry* entry = Find(socket);
  if (entry == nullptr) return -1;
  if (!entry->streams) return Finish(-ENOTCONN);
  return Finish(WaitUpgrade(entry->socket(), Timeout(timeout_ms)));
}

}  // extern "C"
}  // namespace smcsock::api
