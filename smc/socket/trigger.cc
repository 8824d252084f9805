#include "smc/socket/trigger.h"

#include <algorithm>
#include <bit>

#include "base/settings.h"

namespace smcsock {
namespace {

// An upgrade costs about as much as this many calls through TCP.
constexpr uint32_t kOpenerThreshold = 32;
// The acceptor is ready first, so that the opener's proposal finds it.
constexpr uint32_t kAcceptorThreshold = 16;
constexpr uint32_t kRetryThreshold = 4;
constexpr uint32_t kFreeProbes = 3;
constexpr uint32_t kMostRemoteProbes = 48;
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
  threshold_ = eager ? 0 : is_opener ? kOpenerThreshold : kAcceptorThreshold;
  failures_ = 0;
  hand_backs_ = 0;
  since_ = 0;
  not_before_ = 0;
  ring_full_at_ = 0;
  // Without traffic to go by. Growing later would send a short bulk transfer
  // back to TCP for the rest of its life.
  largest_write_ = eager ? kBulkRingSize : 0;
}

bool Trigger::Due(Nanos now) {
  if (since_ == 0) since_ = now;
  return now >= not_before_ && (score_ >= threshold_ ||
                                (failures_ == 0 && score_ >= kRetryThreshold &&
                                 now - since_ >= kSteady));
}

void Trigger::Postpone(Nanos now, Nanos delay) {
  not_before_ = now + delay;
  score_ = 0;
  threshold_ = eager_ ? 1 : kRetryThreshold;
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
  ever_upgraded_ = true;
  failures_ = 0;
  since_ = now;
}

void Trigger::HandedBack(Nanos now, Reason reason, bool paid) {
  if (reason == Reason::kResizing) return Postpone(now, 0);
  if (reason == Reason::kRingFull) ring_full_at_ = now;
  if (paid || now - since_ > kSecond) hand_backs_ = 0;
  Postpone(now, Doubling(kMillisecond, hand_backs_,
                         hand_backs_ < 32 ? 250 * kMillisecond : 4 * kSecond));
  hand_backs_ += 1;
  // Traffic that comes in bursts must earn each upgrade as it earned the first.
  if (reason == Reason::kIdle && !eager_) {
    threshold_ = is_opener_ ? kOpenerThreshold : kAcceptorThreshold;
    since_ = 0;
  }
}

size_t Trigger::WantedRingSize() const {
  if (settings().ring_size != 0) return settings().ring_size;
  return std::bit_ceil(4 * std::clamp(largest_write_.get(), kMinRingSize / 4,
                                      kBulkRingSize / 4));
}

void Trigger::Outgrew(size_t ring_size, size_t write_size) {
  CountWrite(std::max(2 * ring_size, write_size));
}

}  // namespace smcsock
