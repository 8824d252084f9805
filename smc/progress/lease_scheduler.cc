#include "smc/progress/lease_scheduler.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/timing.h"

namespace smcsock {
namespace {

using timing::kTick;

constexpr int kRequestsPerTurn = 64;
constexpr size_t kManyLeases = 512;
constexpr int kPausePerTick = 32;

}  // namespace

void LeaseScheduler::Schedule(LeaseId id, bool at_once, Nanos now) {
  const auto advance = [](LeaseHandle& lease) {
    lease.OnScheduled();
    return !lease.finished();
  };
  if (!at_once || peers_.WithLease(id, advance)) {
    StartTicks(id, now);
  } else {
    ticking_.erase(id);
  }
}

void LeaseScheduler::ExpectInlineLeases(Nanos now) {
  if (!ticking()) next_tick_ = std::max(next_tick_, now + kTick);
  ticks_left_ = 2;
}

void LeaseScheduler::StartTicks(LeaseId id, Nanos now) {
  if (!ticking()) next_tick_ = std::max(next_tick_, now + kTick);
  ticking_.insert(id);
  quiet_.erase(id);
}

void LeaseScheduler::WakeQuietLeases(Nanos now) {
  first_quiet_ = kNever;
  std::erase_if(quiet_, [&](const auto& entry) {
    const auto [id, due] = entry;
    if (due <= now) {
      ticking_.insert(id);
    } else {
      first_quiet_ = std::min(first_quiet_, due);
    }
    return due <= now;
  });
}

void LeaseScheduler::TickIfDue(Nanos now) {
  if (now < next_tick()) return;
  const Nanos began = Now();
  ticks_left_ = std::max(ticks_left_ - 1, 0);
  if (now >= first_quiet_) WakeQuietLeases(now);
  std::erase_if(ticking_, [&](LeaseId id) {
    Nanos next = kNever;
    peers_.WithLease(id, [&](LeaseHandle& lease) {
      next = lease.Tick(now);
      return true;
    });
    if (next <= now + kTick) return false;
    if (next != kNever) {
      quiet_[id] = next;
      first_quiet_ = std::min(first_quiet_, next);
    }
    return true;
  });
  // Thousands of leases must leave the thread time for its other work.
  const Nanos pause = ticking_.size() + quiet_.size() < kManyLeases
                          ? 0
                          : kPausePerTick * (Now() - began);
  next_tick_ = now + std::clamp(pause, kTick, timing::kLongestTick);
}

void LeaseScheduler::OnTcpEvent(LeaseId id, Nanos now) {
  if (peers_.WithLease(id,
                       [](LeaseHandle& lease) { return lease.OnTcpEvent(); })) {
    StartTicks(id, now);
  }
}

// Anyone can send a request, so a whole batch costs one pass over the leases.
void LeaseScheduler::ServeRequests(ownership::RequestBox& requests, Nanos now) {
  std::map<uint64_t, Reason> reasons;  // By inode.
  for (int i = 0; i < kRequestsPerTurn; ++i) {
    const std::optional<ownership::RequestBox::Request> request =
        requests.Take();
    if (!request) break;
    const bool known = static_cast<size_t>(request->reason) < kReasonCount;
    reasons[request->inode] = known ? request->reason : Reason::kShared;
  }
  for (const auto& [id, place] : peers_.leases().places()) {
    const bool needs_ticks = peers_.WithLease(id, [&](LeaseHandle& lease) {
      const auto asked = reasons.find(lease.inode());
      return asked != reasons.end() && lease.OnOwnershipRequest(asked->second);
    });
    if (needs_ticks) StartTicks(id, now);
  }
}

void LeaseScheduler::ReclaimRings(Nanos now) {
  if (now < next_eviction_) return;
  next_eviction_ = now + kTick;
  const auto& places = peers_.leases().places();
  size_t wanted = std::max<size_t>(places.size() / 4, 2);
  for (auto it = places.begin(); it != places.end() && wanted > 0; ++it) {
    const bool is_ticking = ticking_.contains(it->first);
    wanted -= peers_.WithLease(it->first, [&](LeaseHandle& lease) {
      return (!is_ticking && lease.EndIfIdle(now - timing::kIdleWhenShort)) ||
             lease.EndIfOversized(now - timing::kOversizedWhenShort);
    });
  }
}

}  // namespace smcsock
