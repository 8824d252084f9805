// A socket's lease on a pair of rings. It carries out the steps that Handover
// decides on, and says where each direction's bytes are.

#ifndef SMCSOCK_SMC_SOCKET_LEASE_H_
#define SMCSOCK_SMC_SOCKET_LEASE_H_

#include <poll.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/reason.h"
#include "linkgroup/outbox.h"
#include "smc/lease/handover.h"
#include "smc/lease/ring_pair.h"
#include "smc/mailbox/mailbox.h"
#include "smc/protocol/notice.h"
#include "smc/socket/socket.h"
#include "smc/state/layout.h"

namespace smcsock {

inline constexpr uint32_t kReadable = POLLIN | POLLRDNORM;
inline constexpr uint32_t kWritable = POLLOUT | POLLWRNORM;
inline constexpr uint32_t kAlwaysReported = POLLERR | POLLHUP;

class Lease final : public RingPair,
                    public std::enable_shared_from_this<Lease> {
 public:
  using Need = Handover::Need;

  // Where a direction's next byte goes or comes from.
  enum class Path : uint8_t {
    kKernel,
    kRing,
    kCounted,  // Reading only: TCP, without blocking and counting every byte.
    kPaused,   // Nowhere, until the peer answers.
  };

  struct Terms {
    LeaseId id{};
    uint64_t wire_id = 0;  // Its name in notices.
    std::shared_ptr<linkgroup::Outbox> outbox;
    SocketRef socket;
    state::Mode mode = state::Mode::kShm;
    uint32_t group_id = 0;
  };

  Lease(Terms terms, std::shared_ptr<linkgroup::Link> link,
        std::shared_ptr<linkgroup::Ring> ring);

  // Fault injection: a stall hides a lost wake-up, so tests can do without.
  static inline std::atomic<bool> stall_timer_disabled{false};

  // Without a lock.

  LeaseId id() const { return terms_.id; }
  Socket& socket() const { return *terms_.socket.socket; }
  state::Mode mode() const { return terms_.mode; }
  Path tx_path() const { return tx_path_; }
  // Whether our direction is being handed back, or has been.
  bool tx_ended() const { return tx_ended_; }
  Path rx_path() const { return rx_path_; }
  bool finished() const { return finished_.load(std::memory_order_acquire); }
  // Whether Advance has something to look at.
  bool alerted() const { return alert_.load(std::memory_order_relaxed); }
  // Whether the rings alone decide readiness.
  bool steady() const { return steady_ && !alerted(); }
  // Moves on with every change of path.
  uint32_t epoch() const { return epoch_.load(std::memory_order_acquire); }
  // What poll would report.
  uint32_t Readiness() {
    if (!steady()) [[unlikely]] {
      return MixedReadiness();
    }
    return (Available() != 0 ? kReadable : 0) | (Writable() ? kWritable : 0);
  }
  // Whether reading now would return something.
  bool CanRead() {
    return rx_path_ == Path::kRing && steady() ? Available() != 0
                                               : MixedCanRead();
  }

  // Under the lock of the direction concerned.

  // Call after moving bytes: a lease in use is ticked, and an idle one is not.
  void MarkActive() {
    if (!ticking_) [[unlikely]] {
      StartTicking();
    }
  }
  // Whether a full ring should be swapped for a larger one.
  bool CanGrow() const { return tx_size() < largest_size_; }
  // Commits a read from the ring. False if TCP will bring those bytes again.
  [[nodiscard]] bool Take(size_t size) {
    if (!draining_) [[likely]] {
      return Consume(size);
    }
    Skip(size);
    return true;
  }
  // On the counted path: how much may be read from TCP now, and that it was.
  size_t CountedLimit();
  void OnCountedRead(size_t size);
  // Whether the writer is about to re-send bytes that were readable a moment
  // ago. True once, so that a stopped writer costs one short wait.
  bool TakeResendWait();
  // FIONREAD, given the kernel's answer.
  int64_t CountUnread(int64_t on_tcp);

  // Under both of the socket's locks.

  // Attaches to the socket, or ends at once and says why. `largest_size` bounds
  // the growth of the ring that we write to.
  Reason Begin(ownership::OwnerId owner, size_t largest_size);
  void Advance(bool check_tcp = false);
  void Want(Need need, Reason reason);
  Need need() const { return handover_.need(); }
  // Advances, forcing the matter if `waited` is too long. Returns whether
  // `need` is met.
  bool Pursue(Need need, Nanos waited);
  // A read on the counted path met the end of the TCP stream.
  void OnTcpEnd();
  void OnNotice(const Notice& notice);
  void OnPeerGone(Reason reason);
  void OnPeerFault();
  // Another process wants the socket.
  void Evict(Reason reason, Nanos now);
  // Returns whether to tick again.
  bool Tick(Nanos now);
  Reason reason() const { return reason_; }
  Nanos last_active() const { return last_active_; }

 private:
  using Step = Handover::Step;

  void OnNews(uint32_t news) override;
  uint32_t MixedReadiness();
  bool MixedCanRead();
  // Whether every TCP byte before the ring's has been read.
  bool ReachedRing() const;
  void StartTicking();

  void End(Need need, Reason reason);
  void Observe(bool check_tcp);
  Handover::Facts Gather();
  bool PrepareGrant();
  bool PrepareSwitch();
  // False if the step did not take place.
  bool Perform(Step step);
  bool Resend();
  void Reset();
  void Tell(Notice::Type type, uint64_t position = 0) const;
  // Returns whether anything that waiters see has changed.
  bool UpdatePaths();
  void Publish();
  void Announce();
  void CheckForStall(Nanos now);

  const Terms terms_;
  Relaxed<Path> tx_path_;
  Relaxed<Path> rx_path_;
  Relaxed<bool> steady_;
  Relaxed<bool> tx_ended_;
  Relaxed<bool> ticking_;
  Relaxed<bool> attached_;
  Relaxed<bool> resend_awaited_;
  bool draining_ = false;
  std::atomic<bool> alert_{false};
  std::atomic<bool> finished_{false};
  std::atomic<uint32_t> epoch_{0};
  size_t largest_size_ = 0;

  Handover handover_;
  Reason reason_ = Reason::kNone;  // The first cause of its end.
  bool peer_leased_ = false;
  bool in_ring_ = false;
  bool tcp_noisy_ = false;  // TCP has input or has ended, against expectation.
  bool counted_upgrade_ = false;
  Relaxed<uint64_t> tcp_read_;  // The TCP stream's offset, while it is counted.
  uint64_t tcp_start_ = 0;      // Where our ring starts in ours.
  size_t first_window_ = 0;

  Nanos began_ = 0;
  Nanos asked_at_ = 0;
  Nanos evicted_at_ = 0;
  Nanos last_active_ = 0;
  Nanos stuck_since_ = 0;
  uint64_t last_activity_ = 0;
  uint64_t last_progress_ = 0;
  uint64_t last_arrivals_ = 0;
  Nanos peer_heard_at_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_LEASE_H_
