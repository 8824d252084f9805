#include "smc/socket/trigger.h"

#include <algorithm>
#include <bit>

#include "base/settings.h"

namespace smcsock {
namespace {

// An opener makes its early offer once it is plain that no spare is coming. The
// acceptor probes a little later, and once more.
constexpr uint32_t kEarlyOffer = 4;
constexpr uint32_t kFirstEarlyProbe = 7;
constexpr uint32_t kLastEarlyProbe = 2 * kFirstEarlyProbe;
constexpr uint32_t kRetryThreshold = 4;
constexpr uint32_t kFreeProbes = 3;
constexpr uint32_t kMostRemoteProbes = 48;
constexpr size_t kLeastStream = 4 << 10;
constexpr size_t kStreamRingSize = 64 << 10;
// Traffic that has gone on this long is steady, however slow.
constexpr Nanos kSteady = 200 * kMillisecond;

Nanos Doubling(Nanos first, uint32_t times, Nanos most) {
  return std::min(first << std::min(times, 24U), most);
}

}  // namespace

void Trigger::Reset(bool is_opener, bool eager) {
  is_opener_ = is_opener;
  eager_ = eager;
  remote_ = false;
  ever_upgraded_ = false;
  busy_ = false;
  score_ = 0;
  ask_at_ = 0;
  threshold_ = eager ? 0 : FirstThreshold();
  worth_ = 0;
  on_tcp_ = 0;
  is_early_ = false;
  is_first_ = service() == nullptr || !service()->has_had_connections();
  const bool learns = !eager && service() != nullptr;
  const bool expected = learns && service()->spares_pay();
  expects_spare_ = expected && is_opener;
  in_vain_ = false;
  early_at_ = !expected ? 0 : is_opener ? kEarlyOffer : kFirstEarlyProbe;
  learns ? spare_.Start(is_opener, expected, service()->SpareCost())
         : spare_.Stop();
  failures_ = 0;
  hand_backs_ = 0;
  since_ = 0;
  not_before_ = 0;
  ring_full_at_ = 0;
  unanswered_ = 0;
  // Without traffic to go by. Growing later would send a short bulk transfer
  // back to TCP for the rest of its life.
  largest_write_ = eager ? kBulkRingSize : 0;
}

uint32_t Trigger::FirstThreshold() const {
  static constinit const ServiceHistory kUnknown;
  return (service() != nullptr ? *service() : kUnknown).Threshold(is_opener_);
}

void Trigger::OnClosed(bool usable) {
  if (service() == nullptr) return;
  service()->OnClosed(usable ? worth() : 0, on_tcp_, in_vain_);
}

void Trigger::CountLease(uint64_t worth, bool slept) {
  if (service() != nullptr && worth != 0) service()->OnLease(slept);
  worth_ += worth;
  // A late offer may well come to nothing, and says little about an early one.
  if (expects_spare_) in_vain_ = worth < ServiceHistory::kSpareCost;
  expects_spare_ = false;
}

bool Trigger::Due(Nanos now) {
  if (busy_.load(std::memory_order_relaxed)) return false;
  if (since_ == 0) since_ = now;
  const bool steady = failures_ == 0 && now - since_ >= kSteady;
  const uint32_t threshold =
      steady ? std::min(threshold_.get(), kRetryThreshold) : threshold_.get();
  const bool due = now >= not_before_ && score_ >= threshold;
  if (due) early_at_ = 0;
  is_early_ = !due && EarlyAttemptIsDue();
  const bool paused = not_before_ - now > Nanos{2 * kAskInterval};
  ask_at_ = std::min(paused ? UINT64_MAX : threshold,
                     early_at_ != 0 ? early_at_.get() : UINT64_MAX);
  asked_ = RoughNow();
  return due || is_early_;
}

bool Trigger::EarlyAttemptIsDue() {
  const uint32_t at = early_at_;
  if (at == 0 || score_ < at) return false;
  const bool go = is_opener_
                      ? service()->TakeEarlyOffer()
                      : at != kFirstEarlyProbe || service()->TakeEarlyProbes();
  early_at_ = go && !is_opener_ && at < kLastEarlyProbe ? 2 * at : 0;
  return go;
}

bool Trigger::EndEarlyAttempt() {
  if (!is_early_) return false;
  is_early_ = false;
  busy_ = false;
  return true;
}

void Trigger::Postpone(Nanos now, Nanos delay) {
  not_before_ = now + delay;
  score_ = 0;
  ask_at_ = 0;
  threshold_ = eager_ ? 1 : kRetryThreshold;
  busy_ = false;
}

void Trigger::Reconsider() {
  threshold_ = FirstThreshold();
  is_early_ = false;
  early_at_ = 0;
  ask_at_ = 0;
  busy_ = false;
}

// A probe must fall within the opener's offer. On one host it is three system
// calls; between hosts it needs the thread, and packets.
Nanos Trigger::LongestProbePause() const {
  if (!remote_) return 250 * kMillisecond;
  return ever_upgraded_ || failures_ < kMostRemoteProbes ? 4 * kSecond
                                                         : 600 * kSecond;
}

void Trigger::Failed(Nanos now) {
  // An offer keeps a thread and a descriptor for seconds.
  Postpone(now,
           is_opener_
               ? Doubling(10 * kMillisecond, 2 * failures_, 60 * kSecond)
               : Doubling(100 * kMicrosecond, failures_, LongestProbePause()));
  failures_ += 1;
  // So that probing stays a small part of slow traffic too.
  if (!is_opener_ && failures_ > kFreeProbes) {
    threshold_ = threshold_ << std::min(failures_ - kFreeProbes, 3U);
  }
}

void Trigger::Upgraded(Nanos now) {
  busy_ = true;
  spare_.Stop();
  early_at_ = 0;
  is_early_ = false;
  ever_upgraded_ = true;
  unanswered_ = 0;
  failures_ = 0;
  since_ = now;
}

void Trigger::HandedBack(Nanos now, Reason reason, bool paid) {
  if (reason == Reason::kResizing || reason == Reason::kPaused) {
    return Postpone(now, 0);
  }
  if (reason == Reason::kRingFull) ring_full_at_ = now;
  if (paid || now - since_ > kSecond) hand_backs_ = 0;
  Postpone(now, Doubling(kMillisecond, hand_backs_,
                         hand_backs_ < 32 ? 250 * kMillisecond : 4 * kSecond));
  hand_backs_ += 1;
  // Traffic that comes in bursts must earn each upgrade as it earned the first.
  if (reason == Reason::kIdle && !eager_) {
    threshold_ = FirstThreshold();
    since_ = 0;
  }
}

size_t Trigger::WantedRingSize() const {
  if (settings().ring_size != 0) return settings().ring_size;
  // Between hosts a ring grows only by way of TCP, so a stream of small writes
  // starts with a larger one.
  const size_t write =
      std::max(largest_write_.get(),
               remote_ && unanswered_ > kLeastStream ? kStreamRingSize / 4 : 0);
  return std::bit_ceil(4 *
                       std::clamp(write, kMinRingSize / 4, kBulkRingSize / 4));
}

void Trigger::Outgrew(size_t ring_size, size_t write_size) {
  largest_write_ = std::max({largest_write_.get(), 2 * ring_size, write_size});
}

}  // namespace smcsock
