// Decides when a connection on TCP is worth an attempt to upgrade, and how
// large a ring it needs. Threads may race on it: the worst outcome is an
// attempt that comes early or late.

#ifndef SMCSOCK_SMC_SOCKET_TRIGGER_H_
#define SMCSOCK_SMC_SOCKET_TRIGGER_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/reason.h"
#include "smc/socket/service_history.h"
#include "smc/socket/spare_trigger.h"

namespace smcsock {

class Trigger {
 public:
  // The most that rings grow to by themselves.
  static constexpr size_t kBulkRingSize = size_t{1} << 20;

  // Before Reset. It may be null.
  void SetService(ServiceHistory* service) { service_ = service; }
  ServiceHistory* service() const { return service_; }
  void Reset(bool is_opener, bool eager);
  // `usable` unless something has ruled a lease out.
  void OnClosed(bool usable);
  void SetOpener(bool is_opener) { is_opener_ = is_opener; }
  void SetRemote() { remote_ = true; }

  // Counts a call that moved `bytes` over TCP. Returns whether to ask Due and
  // SpareIsDue.
  [[gnu::always_inline]] bool Count(size_t bytes) {
    const uint64_t worth =
        std::max<uint64_t>(bytes / ServiceHistory::kBytesPerCall, 1);
    score_ += is_first_ ? 1 + bytes / kFirstBytesPerCall : worth;
    on_tcp_ += worth;
    worth_ += worth;
    return SpareIsDue() ||
           (!busy_.load(std::memory_order_relaxed) && MayBeDue());
  }
  // See Lease::Worth.
  void CountLease(uint64_t worth, bool slept);
  void CountWrite(size_t bytes) {
    if (bytes > largest_write_) largest_write_ = bytes;
    unanswered_ += bytes;
  }
  void CountRead() { unanswered_ = 0; }
  // Waives the traffic that the next attempt would wait for.
  void Urge() {
    threshold_ = 0;
    ask_at_ = 0;
  }
  bool Due(Nanos now);
  // Only one attempt runs at a time. It ends with one of the calls below.
  [[nodiscard]] bool Begin() { return !busy_.exchange(true); }

  // Whether the attempt is for the sake of the service's later connections.
  bool is_early() const { return is_early_; }
  // Returns false if it was not. Its failure then counts.
  bool EndEarlyAttempt();

  bool SpareIsDue() const { return spare_.Due(worth_); }
  SpareTrigger& spare() { return spare_; }
  uint64_t worth() const { return worth_; }

  // An attempt came to nothing, or could not be made yet.
  void Failed(Nanos now);
  void Postpone(Nanos now, Nanos delay);
  // The service has just learnt that an attempt needs more traffic.
  void Reconsider();
  void Upgraded(Nanos now);
  // `paid` if the lease has carried enough to be worth having again at once.
  void HandedBack(Nanos now, Reason reason, bool paid = false);

  // Whether an upgrade is still likely enough to go out of our way for.
  bool hopeful() const {
    return failures_ < (is_opener_ ? kHopefulOffers : kHopefulProbes);
  }
  // Whether it waits longer than usual, because earlier peers went too soon.
  bool is_wary() const {
    return !eager_ && service() != nullptr && service()->peers_are_brief();
  }
  bool expects_upgrade() const { return eager_ || ever_upgraded_; }
  bool is_first_attempt() const { return not_before_ == 0; }
  bool ring_was_full_within(Nanos time, Nanos now) const {
    return ring_full_at_ != 0 && now - ring_full_at_ < time;
  }
  uint32_t failures() const { return failures_; }
  // A power of two.
  size_t WantedRingSize() const;
  void Outgrew(size_t ring_size, size_t write_size);

 private:
  // With no history to go by, bulk is taken for the start of a long transfer.
  static constexpr size_t kFirstBytesPerCall = 4096;
  static constexpr uint32_t kHopefulOffers = 3;
  static constexpr uint32_t kHopefulProbes = 16;

  static constexpr uint64_t kAskInterval = 2 * kMillisecond;

  // Due needs the clock, which is too slow to read in every call.
  bool MayBeDue() const {
    return score_ >= ask_at_ ||
           static_cast<uint64_t>(RoughNow() - asked_) >= kAskInterval;
  }
  Nanos LongestProbePause() const;
  uint32_t FirstThreshold() const;
  bool EarlyAttemptIsDue();

  Relaxed<ServiceHistory*> service_;
  SpareTrigger spare_;
  Relaxed<uint64_t> worth_;
  Relaxed<bool> is_first_;
  Relaxed<uint64_t> on_tcp_;
  Relaxed<uint32_t> early_at_;  // The score for an early attempt, or 0.
  Relaxed<bool> is_early_;
  Relaxed<bool> expects_spare_;
  Relaxed<bool> in_vain_;  // The lease that it expected did not pay.
  Relaxed<bool> is_opener_;
  Relaxed<bool> eager_;
  Relaxed<bool> remote_;
  Relaxed<bool> ever_upgraded_;
  std::atomic<bool> busy_{false};
  Relaxed<uint64_t> score_;
  Relaxed<uint64_t> ask_at_;  // The score that could change Due's answer.
  Relaxed<Nanos> asked_;      // By RoughNow().
  Relaxed<uint32_t> threshold_;
  Relaxed<uint32_t> failures_;
  Relaxed<uint32_t> hand_backs_;  // In quick succession.
  Relaxed<Nanos> since_;          // The first traffic, or the upgrade.
  Relaxed<Nanos> not_before_;
  Relaxed<Nanos> ring_full_at_;
  Relaxed<size_t> largest_write_;
  Relaxed<size_t> unanswered_;  // Written on TCP since the last read or lease.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_TRIGGER_H_
