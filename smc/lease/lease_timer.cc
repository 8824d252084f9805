#include "smc/lease/lease_timer.h"

#include <algorithm>
#include <utility>

#include "base/timing.h"
#include "smc/state/family.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using Need = Lease::Need;
using Path = Lease::Path;

constexpr size_t kLargeLease = 256 << 10;

}  // namespace

LeaseTimer::LeaseTimer(Lease& lease, Nanos now)
    : lease_(lease),
      // Without a view of the peer's header, we hear of a short read only at
      // the peer's next tick.
      stall_detector_(lease.transport().ends_by_message() ? 2 * timing::kStall
                                                          : timing::kStall),
      began_(now),
      last_active_(now),
      last_heavy_use_(now) {}

void LeaseTimer::Evict(Reason reason, Nanos now) {
  if (evicted_at_ == 0) evicted_at_ = now;
  lease_.driver().Want(Need::kEndNow, reason);
}

Nanos LeaseTimer::Tick(Nanos now) {
  if (lease_.finished()) return kNever;
  Transport& transport = lease_.transport();
  LeaseDriver& driver = lease_.driver();
  transport.events().Poll();
  // Until it is steady, this too would rescue a waiter that has not asked.
  if ((lease_.steady() || !rescues_disabled) && !lease_.tcp_watch().Keep()) {
    driver.Want(Need::kEndLazily, Reason::kNoMemory);
  }

  // A ring may wait behind a long backlog on TCP, at either end.
  state::Connection& record = *lease_.site_.record.get();
  const uint64_t traffic = transport.produced() + transport.consumed() +
                           state::Get(record.received.traffic.tcp_bytes);
  bool busy = std::exchange(last_traffic_, traffic) != traffic;
  busy_ticks_ = busy ? std::min(busy_ticks_ + 1, timing::kTicksBeforeSlow) : 0;
  busy |= WatchReader(now);
  if (busy) last_active_ = now;
  if (!transport.TakeLightUse()) last_heavy_use_ = now;
  state::family::Report(record);
  busy |= WatchSwitch(now);
  busy |= WatchWriter(now);
  const Nanos idle_at = rescues_disabled ? kNever : last_active_ + IdleLimit();
  if (now >= idle_at) driver.Want(Need::kEndLazily, Reason::kIdle);
  if (evicted_at_ != 0 && now - evicted_at_ > timing::kLeave) {
    driver.handover().OnDeadline();
    driver.handover().OnResendDeadline();
  }
  if (!lease_.steady() || driver.handover().need() != Need::kNothing) {
    lease_.Advance();
  }
  if (lease_.finished()) return kNever;

  const bool ending = driver.handover().need() >= Need::kEndLazily;
  if (!ending && now - began_ >= timing::kKeepAliveAge) {
    TcpSocket& tcp = lease_.site_.tcp;
    tcp.keep_alive().Start(tcp.fd());
  }
  busy |= evicted_at_ != 0 || lease_.tx_path() == Path::kPaused ||
          lease_.awaits_writer() || driver.owes_announcement();
  lease_.ticking_ = busy;
  return busy ? NextTick(now) : ending ? kNever : idle_at;
}

// Each tick takes a core from the application, which adds up in a crowd of
// processes. On RDMA the peer counts on our reports.
Nanos LeaseTimer::NextTick(Nanos now) const {
  const bool slow = busy_ticks_ == timing::kTicksBeforeSlow &&
                    lease_.steady() && !lease_.has_held_back_ &&
                    !lease_.transport().ends_by_message() && evicted_at_ == 0;
  // All of a process's slow ticks fall together.
  return slow ? now - now % timing::kSlowTick + timing::kSlowTick
              : now + timing::kTick;
}

bool LeaseTimer::WatchSwitch(Nanos now) {
  LeaseDriver& driver = lease_.driver();
  if (lease_.ever_up() || driver.handover().need() != Need::kNothing) {
    return false;
  }
  if (now - began_ > timing::kSwitch) {
    driver.Want(Need::kEndLazily, Reason::kNegotiating);
  }
  return true;
}

// The peer's reading of our bytes.
bool LeaseTimer::WatchReader(Nanos now) {
  if (lease_.tx_path() != Path::kRing) return false;
  Transport& transport = lease_.transport();
  if (now >= lease_.push_at_) lease_.Push();
  const uint64_t produced = transport.produced() - lease_.held_back_;
  // A peer that moved a cursor back and forth would keep the lease for ever.
  const uint64_t consumed = peer_consumed_ =
      std::max(peer_consumed_, std::min(transport.PeerConsumed(), produced));
  state::Set(lease_.site_.record.get()->sent.ring_used, produced - consumed);
  StallDetector::Sample sample{.unread = consumed != produced};
  if (sample.unread) {
    // Before the ring's first byte, the reader makes its progress on TCP.
    sample.progress = consumed != 0 ? consumed : ProgressOnTcp();
    sample.arrivals = transport.Arrivals();
    sample.has_room = transport.RingHasUsefulRoom();
  }
  if (stall_detector_.Check(now, sample) && !rescues_disabled) {
    lease_.driver().Want(Need::kEndLazily, Reason::kStalled);
  }
  return stall_detector_.watching() || lease_.held_back_ != 0;
}

uint64_t LeaseTimer::ProgressOnTcp() {
  const Transport& transport = lease_.transport();
  peer_tcp_read_ = std::max(
      peer_tcp_read_, std::min(transport.PeerTcpRead(), transport.tcp_start()));
  return peer_tcp_read_ - tcp::Unacknowledged(lease_.site_.tcp.fd());
}

// The peer's writing to us.
bool LeaseTimer::WatchWriter(Nanos now) {
  Transport& transport = lease_.transport();
  LeaseDriver& driver = lease_.driver();
  // Only a stream that has ended can be given up. A writer that is stopped
  // with bytes on their way goes on later.
  if (!lease_.awaits_writer() || !tcp::InputHasEnded(lease_.site_.tcp.fd())) {
    awaited_since_ = 0;
  } else if (awaited_since_ == 0) {
    awaited_since_ = now;
  } else if (now - awaited_since_ >= (driver.channel_closed()
                                          ? timing::kEndNoticeByLink
                                          : timing::kEndNotice)) {
    driver.OnPeerGone(Reason::kPeerGone);
  }
  if (!transport.ChargeGrowth()) {
    driver.Want(Need::kEndLazily, Reason::kRingBudget);
  }
  if (lease_.rx_path() == Path::kRing) {
    state::Direction& received = lease_.site_.record.get()->received;
    state::Set(received.ring_size, transport.rx().size);
    state::Set(received.ring_used, transport.Known());
  } else if (lease_.rx_path() == Path::kKernel || !transport.active() ||
             lease_.reader().WriterHasEnded()) {
    return false;
  }
  return transport.ReportProgress();
}

Nanos LeaseTimer::IdleLimit() const {
  const Transport& transport = lease_.transport();
  const uint64_t touched =
      std::min<uint64_t>(transport.produced(), transport.tx().size) +
      std::min<uint64_t>(transport.consumed(), transport.rx().size);
  return touched > kLargeLease ? timing::kIdleLargeLease : timing::kIdleLease;
}

}  // namespace smcsock
