// A socket's lease on a pair of rings. It says where each direction's bytes
// are and whether they are ready, and runs its driver when something happens.

#ifndef SMCSOCK_SMC_LEASE_LEASE_H_
#define SMCSOCK_SMC_LEASE_LEASE_H_

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/reason.h"
#include "base/timing.h"
#include "smc/lease/driver.h"
#include "smc/lease/lease_record.h"
#include "smc/lease/lease_site.h"
#include "smc/lease/push_back.h"
#include "smc/lease/socket_io.h"
#include "smc/lease/stream_reader.h"
#include "smc/lease/tail.h"
#include "smc/mailbox/mailbox.h"
#include "smc/mailbox/tcp_watch.h"
#include "smc/ring/event_source.h"
#include "smc/ring/transport.h"

namespace smcsock {

inline constexpr uint32_t kReadable = POLLIN | POLLRDNORM;
inline constexpr uint32_t kWritable = POLLOUT | POLLWRNORM;
inline constexpr uint32_t kAlwaysReported = POLLERR | POLLHUP;

class Lease final : private Transport::Listener,
                    public std::enable_shared_from_this<Lease> {
 public:
  using Need = Handover::Need;

  // Where a direction's next byte goes or comes from.
  enum class Path : uint8_t {
    kKernel,
    kRing,
    kMerged,  // Reading only: from TCP and the ring, through reader().
    kPaused,  // Writing only: nowhere, until the kernel has taken the re-send.
  };
  struct Terms {
    LeaseId id{};
    SocketIo::Channel channel;
    state::Mode mode = state::Mode::kShm;
    uint32_t group_id = 0;
    size_t largest_size = 0;  // To which the ring that we write to may grow.
  };

  ~Lease();
  // `transport` is connected.
  Lease(LeaseSite site, Terms terms, std::shared_ptr<Transport> transport);
  // A lease that only reads `tail`. `events` reports the TCP socket's changes.
  Lease(LeaseSite site, Tail tail, EventSource events, Reason reason);

  // Without a lock.

  LeaseId id() const { return id_; }
  bool tail_only() const { return transport_ == nullptr; }
  bool between_hosts() const { return record_.mode() == state::Mode::kRdma; }
  const EventSource& events() const { return events_; }
  WatchList& watchers() const { return site_.watchers; }
  Path tx_path() const { return tx_path_; }
  Path rx_path() const { return rx_path_; }
  // Whether our direction is being handed back, or has been.
  bool tx_ended() const { return tx_ended_; }
  bool finished() const { return finished_.load(std::memory_order_acquire); }
  // Whether Advance has something to look at.
  bool alerted() const { return alert_.load(std::memory_order_relaxed); }
  // Whether the rings alone decide readiness.
  bool steady() const {
    return steady_ && !alerted() && !transport_->PeerIsDead();
  }
  // Moves on whenever waiters should look again.
  uint32_t epoch() const { return epoch_.load(std::memory_order_acquire); }

  // What poll would report.
  uint32_t Readiness() {
    if (!steady()) [[unlikely]] {
      return MixedReadiness();
    }
    return (transport_->Available() >= site_.tcp.low_water() ? kReadable : 0) |
           (Writable() ? kWritable : 0);
  }
  bool HasUsefulRoom() const { return transport_->HasUsefulRoom(); }
  bool Writable() const {
    return HasUsefulRoom() || !push_back_.Shows(transport_->produced());
  }
  // Whether a read would get anywhere.
  bool CanRead() {
    return steady() ? transport_->Available() != 0 : MixedCanRead();
  }
  // Whether TCP has nothing for the reader, as far as the ring shows.
  bool ReadsRingOnly() const {
    return rx_path_ == Path::kRing && !alerted() && !reader_.WriterHasEnded() &&
           !transport_->PeerIsDead();
  }
  // What FIONREAD would report, unless the path is the kernel.
  size_t CountUnread();
  TcpWatch& tcp_watch() { return tcp_watch_; }
  // Before a wait that a change on TCP should end.
  void ExpectTcpEvents() {
    if (tcp_watch_.on_demand() && !steady()) [[unlikely]] {
      tcp_watch_.Demand(tx_path_ != Path::kRing);
    }
  }
  // See Transport.
  bool following() const { return !tail_only() && transport_->following(); }
  void ExpectCdc() {
    if (!tail_only()) transport_->ExpectCdc();
  }

  // Under the lock of the direction concerned.

  Transport& transport() const { return *transport_; }  // Unless tail_only().
  StreamReader& reader() { return reader_; }
  PushBack& push_back() { return push_back_; }
  // Whether a write may use the ring now.
  bool TakesWrites() const {
    return tx_path_ == Path::kRing && !alerted() &&
           !transport_->ReaderMayHaveLeft() && !transport_->PeerIsDead();
  }
  // Whether a full ring should become larger, and whether it can do so without
  // being swapped for another.
  bool CanGrow() const { return transport_->tx().size < largest_size_; }
  bool GrowsInPlace() const {
    return transport_->tx().size < transport_->tx().capacity;
  }
  // Grows towards `wanted`, for a write with `remaining` bytes to go. False if
  // TCP could not take the re-send of a larger ring just now.
  [[nodiscard]] bool Grow(size_t wanted, size_t remaining);
  // Publishes what was written to Transport::Reserve's space. If it returns
  // true and the reader may have left, Advance before the call returns.
  // `more` is MSG_MORE.
  [[nodiscard]] bool Commit(size_t size, bool more = false) {
    if ((more || site_.tcp.corked()) && MayHoldBack(size)) [[unlikely]] {
      if (!transport_->CommitQuietly(size)) return false;
      if (held_back_ == 0) PlanPush();
      held_back_ += size;
    } else {
      if (!transport_->Commit(size)) return false;
      held_back_ = 0;
    }
    record_.CountBytes(site_.record.get()->sent, size);
    MarkActive();
    return true;
  }
  // Lets the reader have what TCP_CORK or MSG_MORE has held back.
  void Push();
  // Commits a read on the ring path. If it returns false, Advance.
  [[nodiscard]] bool Consume(size_t size) {
    if (!transport_->Consume(size)) return false;
    CountRead(size);
    return true;
  }
  // The same through reader().
  [[nodiscard]] bool ConsumeMerged(uint64_t position, size_t size);
  // Counts a read of `size` bytes that TCP had at `offset`.
  void ConsumeFromTcp(uint64_t offset, size_t size);

  // Under both of the socket's locks. The socket detaches a lease that has
  // finished.

  // `refusal` is kNone if the socket has taken the lease.
  void Begin(Reason refusal);
  LeaseDriver& driver() { return driver_; }
  // Acts on what has happened. `check_tcp` if that may include a TCP event.
  void Advance(bool check_tcp = false);
  void OnNotice(const Notice& notice);
  void WaiveResend();
  // The socket has its record locks anew, so what they granted is withdrawn.
  void OnRelocked() { shared_writes_ = false; }
  // We are about to exit or exec, so our relatives lose our link too.
  void OnProcessEnding() { process_ending_ = true; }
  bool process_ending() const { return process_ending_; }
  // Whether another holder of the socket would be harmed if we vanished now.
  bool has_hazards() const { return io_.hazards() != ownership::Hazards{}; }
  // Has it finish as soon as a lease on its tail could take over. With `force`,
  // bytes that have yet to arrive become a reset.
  void LeaveLink(bool force);
  // Whether the stream waits for word from a writer that has moved on to TCP.
  bool awaits_writer() const { return awaits_writer_; }
  // Makes the view that a fork child inherits, and that outlasts the link.
  void ShareTail();
  bool shared_tail() const { return shared_tail_; }
  // After kEndLazily, for holders that have no view of the ring. Moves the tail
  // to `file`, and has the lease finish. False if it cannot.
  [[nodiscard]] bool MoveTailTo(PrivateFd& file);
  // What either of those made, unless the kernel has taken over from it.
  std::optional<Tail> TakeTail();
  // Whether either direction has been on its ring.
  bool ever_up() const { return record_.ever_up(); }
  // Whether it has carried enough to make up for an upgrade and a re-send.
  bool PaidForItself() const;
  // Its traffic, as the number of calls on TCP that would have cost as much.
  uint64_t Worth(size_t bytes_per_call) const;
  // Whether either end slept for most of its round trips.
  bool MostlySlept() const {
    return 3 * transport_->sleeps() > 2 * CountMessages();
  }
  Reason reason() const;

 private:
  // TCP sends a full segment through a cork.
  static constexpr size_t kLargestSegment = 32 << 10;

  void OnNews(uint32_t news) override;
  void CountRead(size_t size) {
    record_.CountBytes(site_.record.get()->received, size);
    MarkActive();
  }
  // A lease in use is ticked, and an idle one is not.
  void MarkActive() {
    if (!ticking_) [[unlikely]] {
      StartTicking();
    }
  }
  bool MayHoldBack(size_t size) const {
    return held_back_ + size <
           std::min(kLargestSegment, transport_->useful_room());
  }
  // About how many messages we have sent, apart from those of a stream.
  int CountMessages() const;
  void PlanPush();
  void StartTicking();
  uint32_t MixedReadiness();
  bool MixedCanRead();
  void ShareWithRelatives(const StreamReader::Status& stream);
  // Returns whether anything that waiters see has changed.
  bool UpdatePaths();

  // LeaseTimer clears it.
  friend class LeaseTimer;
  Relaxed<bool> ticking_;

  Relaxed<Path> tx_path_;
  Relaxed<Path> rx_path_;
  Relaxed<bool> steady_;
  Relaxed<bool> tx_ended_;
  std::atomic<bool> alert_{false};
  std::atomic<bool> finished_{false};
  std::atomic<uint32_t> epoch_{0};
  const std::shared_ptr<Transport> transport_;
  const LeaseSite site_;
  LeaseRecord record_;
  const EventSource events_;
  const LeaseId id_{};
  const size_t largest_size_ = 0;

  TcpWatch tcp_watch_;
  Tail tail_;
  StreamReader reader_;
  SocketIo io_;
  LeaseDriver driver_;
  PushBack push_back_;
  size_t held_back_ = 0;  // Under the send lock, like push_at_.
  Nanos push_at_ = 0;
  bool has_held_back_ = false;
  // Whether a process that has no view of the ring may hold the socket.
  bool has_blind_holders_ = false;
  bool shared_tail_ = false;
  bool shared_writes_ = false;
  bool process_ending_ = false;
  bool awaits_writer_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_LEASE_H_
