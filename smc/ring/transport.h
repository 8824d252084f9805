// The data path of a lease: a ring in each direction, and their cursors.
//
// This class keeps the cursors that every transport has. MappedTransport and
// RdmaTransport say how bytes and news get to the peer.

#ifndef SMCSOCK_SMC_RING_TRANSPORT_H_
#define SMCSOCK_SMC_RING_TRANSPORT_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/mapping.h"
#include "base/mutex.h"
#include "base/reason.h"
#include "linkgroup/link.h"
#include "linkgroup/ring_pool.h"
#include "smc/protocol/cdc.h"
#include "smc/protocol/notice.h"
#include "smc/ring/event_source.h"
#include "smc/ring/liveness.h"
#include "smc/ring/ring_view.h"

namespace smcsock {

// What an arrival changed.
enum News : uint32_t { kNewData = 1, kNewRoom = 2, kNewState = 4 };

// One thread at a time writes, and one at a time reads. Starting and ending
// exclude both. The const queries may be called by anyone.
class Transport : private linkgroup::Subscriber {
 public:
  class Listener {
   public:
    // Comes under the link's lock.
    virtual void OnNews(uint32_t news) = 0;

   protected:
    ~Listener() = default;
  };
  struct Resources {
    std::shared_ptr<linkgroup::Link> link;
    std::shared_ptr<linkgroup::Ring> ring;              // We receive in it.
    std::shared_ptr<const PeerLiveness> peer_liveness;  // May be null.
  };
  // What the peer's CLC message says of its receive ring.
  struct PeerRing {
    linkgroup::Token token{};
    wr::Rkey rkey{};
    uint64_t address = 0;
    size_t size = 0;  // The part of it that we write to.
  };

  virtual ~Transport() = default;

  // Set-up, in this order. CDCs count from Listen until Unsubscribe.

  [[nodiscard]] std::optional<linkgroup::Token> Subscribe();
  // `staging` is our copy of the peer's ring, for a transport that needs one.
  // The peer uses the first `receive_size` bytes of our ring.
  [[nodiscard]] Reason Connect(const PeerRing& peer,
                               std::shared_ptr<linkgroup::Ring> staging,
                               size_t receive_size);
  void Listen(Listener& listener) {
    listener_.store(&listener, std::memory_order_release);
  }
  void Unsubscribe();

  // Health.

  const EventSource& events() const { return events_; }
  bool active() const { return link_->active(); }
  bool failed() const { return link_->failed(); }
  // The peer sent an impossible cursor.
  bool broken() const { return broken_; }
  // False if we cannot tell.
  bool PeerIsDead() const {
    return peer_liveness_ != nullptr && peer_liveness_->dead();
  }
  // Moves on whenever the peer sends anything, for any of its connections.
  uint64_t Arrivals() const { return link_->Arrivals(); }
  // These two wrap. The first includes replies that needed no CDC, and the
  // second counts the sleeps of both ends that we know of.
  uint16_t cdcs_sent() const { return sequence_; }
  uint16_t sleeps() const { return sleeps_; }
  uint8_t link_number() const { return link_->number(); }

  // Writing.

  // Names the TCP offset at which the ring starts. Until the reader gets there,
  // only `first_window` bytes are taken. False if the link has no room.
  [[nodiscard]] bool Start(uint64_t tcp_offset, size_t first_window);
  uint64_t tcp_start() const { return tcp_start_; }
  const RingView& tx() const { return tx_; }
  uint64_t produced() const { return produced_; }
  uint64_t acknowledged() const {
    return acknowledged_.load(std::memory_order_acquire);
  }
  // The best that we know of the reader's place, for telling a stall.
  virtual uint64_t PeerConsumed() const { return acknowledged(); }
  // The same for a reader that is still on TCP, before the ring's start.
  virtual uint64_t PeerTcpRead() const = 0;
  size_t Room() const { return congested() ? 0 : WindowAt(acknowledged()); }
  // Whether it is the link, and not the ring, that has no room.
  bool congested() const { return posts_data_ && !link_->HasRoom(); }
  Nanos queue_full_since() const { return link_->queue_full_since(); }
  // As TCP does, we wake a writer only for more room than this.
  size_t useful_room() const { return useful_room_; }
  bool HasUsefulRoom() const { return !congested() && RingHasUsefulRoom(); }
  bool RingHasUsefulRoom() const {
    return WindowAt(acknowledged()) > useful_room();
  }
  // Enlarges the ring in place, to a power of two within tx().capacity. About
  // `expected` bytes are to be written next.
  void Grow(size_t size, size_t expected);
  // Up to `size` contiguous bytes of free space, after `skip` reserved ones.
  MutableBytes Reserve(size_t size, size_t skip = 0) const {
    const size_t room = Room();
    return tx_.Span(produced_ + skip,
                    std::min(size, room - std::min(skip, room)));
  }
  // Publishes the first `size` reserved bytes. False if the link has no room,
  // and then they count as not written.
  [[nodiscard]] virtual bool Commit(size_t size) = 0;
  // Like Commit, but need not tell the reader until the next Commit or Push.
  [[nodiscard]] virtual bool CommitQuietly(size_t size) = 0;
  // False if the link has no room.
  [[nodiscard]] virtual bool Push() = 0;
  // Ask before and after each Commit. A reader that ends the ring by itself
  // may have missed the bytes, so end the direction before the call returns.
  bool ReaderMayHaveLeft() const {
    return reader_left_->load(std::memory_order_relaxed) != 0;
  }
  // Whether every byte that we have committed is in the peer's ring.
  virtual bool WritesLanded() = 0;

  // Reading.

  // Ask after learning how much there is to read.
  RingView rx() const { return rx_.Latest(); }
  size_t first_rx_size() const { return rx_.size; }
  // For the progress thread. False if the budget has no room for what the peer
  // has grown our ring to.
  bool ChargeGrowth() { return ring_->ChargeUpTo(rx().size); }
  uint64_t consumed() const { return consumed_; }
  // What has been announced and not consumed.
  size_t Known() const {
    const uint64_t end = std::max(announced_.load(std::memory_order_acquire),
                                  seen_.load(std::memory_order_acquire));
    const uint64_t consumed = consumed_;
    return end > consumed ? end - consumed : 0;
  }
  // Like Known, but looks for more if the writer is coalescing.
  size_t Available() {
    if (following()) LoadProduced();
    return Known();
  }
  // A reader that reads until it is refused looks at the link twice for each
  // message, and so keeps taking a line from the peer's other connections. On
  // mapped rings it can look at its own header first.
  void NoteRefusedRead() {
    if (!posts_data_ && !asks_header_) asks_header_ = true;
  }
  // True only if the link can have no bytes and no end for the reader.
  bool IsUpToDate() const {
    return asks_header_ && rx_.header->produced == consumed_ + Known() &&
           !rx_.header->end.Load();
  }
  // For the reader: like Available, and polls if `wanted` are not there yet.
  size_t Fetch(size_t wanted) {
    const size_t known = Known();
    return known >= wanted ? known : FetchMore(known);
  }
  // While this is false, every write is in Known or will bring a CDC. Another
  // thread may make it false, so ask first and look at the ring afterwards.
  bool following() const {
    return following_.load(std::memory_order_acquire) != 0;
  }
  // Makes sure that the next write sends a CDC. Look at Known afterwards.
  void ExpectCdc() {
    if (following()) StopFollowing();
  }
  // For a reader whose spin on this ring alone has been rewarded.
  virtual void Watch() {}
  // Starts a short message on its way from the other core.
  void PrefetchInput() const {
    const RingView ring = rx();
    __builtin_prefetch(ring.Span(consumed_, 1).data());
    if (consumed_ % kCacheLine != 0) {
      __builtin_prefetch(ring.Span(consumed_ + kCacheLine, 1).data());
    }
  }
  // Commits a read. False if somebody else has moved the cursor: then the bytes
  // do not count, and Resynchronise is due.
  [[nodiscard]] bool Consume(size_t size) {
    uint64_t from = consumed_;
    const uint64_t to = from + size;
    // Release, so that the space is reused only after the caller's copy.
    std::atomic<uint64_t>& cursor = rx_.header->consumed;
    if (!shares_cursor_) [[likely]] {
      cursor.store(to, std::memory_order_release);
    } else if (!cursor.compare_exchange_strong(from, to,
                                               std::memory_order_release,
                                               std::memory_order_relaxed)) {
      return false;
    }
    consumed_ = to;
    const RingView ring = rx();
    if (Known() > kLookAhead) {
      __builtin_prefetch(ring.Span(to + kLookAhead, 1).data());
    }
    // The first report opens the writer's full window. Otherwise our own writes
    // carry the cursor, and only a quarter of a ring is worth a CDC of its own.
    if (to - reported_ >= ring.size / 4 || reported_ == 0) [[unlikely]] {
      ReportConsumed();
    }
    return true;
  }
  // From now on a fork relative may read the ring too.
  void ShareCursor() { shares_cursor_ = true; }
  // Takes the cursors from the header, where a StreamReader keeps them.
  void Resynchronise();
  // Sends a CDC if anything consumed has not been reported.
  void ReportConsumed();
  bool OwesReport() const { return reported_ != consumed_; }
  // For each tick. Shows the writer that we have read, unless it can see that
  // for itself. Returns whether that is still to be done.
  virtual bool ReportProgress() { return false; }

  // Memory. Rings that are mapped take it only as they fill, so both are false.

  // Whether this end holds more than the smallest rings.
  virtual bool HoldsLargeRing() const { return false; }
  // For each tick. Whether the smallest rings would have served both directions
  // since the last call.
  virtual bool TakeLightUse() { return false; }

  // Ending.

  // True if the peer learns of our ring's start and end from messages, which
  // TCP may overtake and which die with us. Otherwise it sees them at once.
  virtual bool ends_by_message() const = 0;
  // Whether the reader of our bytes wants the direction to end.
  bool EndRequested() const {
    return ReaderMayHaveLeft() || rx_.header->reverse_request.Load();
  }
  // Fixes the ring's end at produced(). Returns where the re-send starts, or
  // null if the reader has named an impossible place.
  std::optional<uint64_t> EndWriting(bool offer_resend);
  // After that: whether the reader had ended the ring first, so that it may
  // never look at our last bytes there.
  bool reader_ended_first() const { return reader_ended_first_; }
  // Says that the re-send stops at `position`. False if that cannot be done
  // now. Nothing may follow on TCP before CutLanded.
  [[nodiscard]] virtual bool Cut(uint64_t position) = 0;
  bool CutLanded() {
    return WritesLanded() && !(ends_by_message() && failed());
  }
  // Tells the peer how our end stands. False if it must be done again.
  [[nodiscard]] virtual bool Announce(const Ending& ending) = 0;
  // The same, as the peer has told it on the control channel.
  virtual void OnAnnounced(const Ending& ending) = 0;

  // On mapped rings only: adds to RingHeader::notices in the peer's ring.
  // Unless `silent`, a CDC has the peer look.
  virtual void LeaveNotices(uint32_t /*bits*/, bool /*silent*/) {}

  // Sleeping.

  // Whether CDCs should make the event source readable.
  virtual void WantEvents(bool /*want*/) {}
  // Sleeps unless `ready`, so that the peer wakes this thread alone. Returns 0
  // or -errno, or null if the caller must use the event source instead. A
  // cancellation point.
  virtual std::optional<int64_t> Sleep(absl::FunctionRef<bool()> /*ready*/,
                                       Nanos /*timeout*/) {
    return std::nullopt;
  }
  virtual void WakeSleepers() {}

 protected:
  // How far ahead a stream fetches cache lines from the other core.
  static constexpr size_t kLookAhead = 512;
  // After this many in one direction alone, the traffic is a stream.
  static constexpr uint32_t kOneWayMessages = 4;

  // `posts_data`: whether a write needs room in the link's send queue.
  Transport(Resources resources, bool posts_data);

  // Sets tx_.
  virtual Reason ConnectTx(std::shared_ptr<linkgroup::Ring> staging) = 0;
  virtual bool SendStart(uint64_t tcp_offset) = 0;
  virtual bool SendReport() = 0;
  virtual uint64_t ChooseResendStart(bool offer_resend) = 0;
  // Both come under the link's lock, and return News.
  virtual uint32_t AfterCdc(Coalescing coalescing) = 0;
  virtual uint32_t ScanHeader() = 0;

  // `produced` is what it tells of our ring. Anyone but the writer passes
  // acknowledged(): the writer may not have posted the later bytes yet.
  wr::Message MakeCdc(uint64_t produced, uint64_t consumed,
                      Coalescing coalescing, bool changed);
  const linkgroup::Ring& receive_ring() const { return *ring_; }
  size_t WindowAt(uint64_t acknowledged) const {
    const size_t window = acknowledged == 0 ? first_window_ : window_;
    uint64_t end = acknowledged + window;
    // The reader may be at the old copies, which lie in the first half.
    if (acknowledged < grown_at_) [[unlikely]] {
      end = std::min(end, std::max(lap_end_.get(), acknowledged + window / 2));
    }
    return end - std::min(end, produced());
  }
  void LoadProduced();
  static void RaiseTo(std::atomic<uint64_t>& word, uint64_t value);

  const std::shared_ptr<linkgroup::Link> link_;
  PeerRing peer_;
  RingView rx_;  // As it began. Cursors on the wire keep to the first sizes.
  RingView tx_;  // Only the writer may look at its size and base.
  const std::atomic<uint32_t>* reader_left_;
  Relaxed<bool> broken_;
  Relaxed<bool> reader_ended_first_;

  // The writer's.
  alignas(kCacheLine) Relaxed<uint64_t> produced_;
  std::atomic<uint64_t> acknowledged_{0};  // Set under the link's lock.
  Relaxed<uint16_t> sequence_;  // Informative, so a lost count is harmless.
  Relaxed<uint16_t> sleeps_;    // Likewise.

  // The reader's.
  alignas(kCacheLine) Relaxed<uint64_t> consumed_;
  Relaxed<uint64_t> reported_;
  bool shares_cursor_ = false;
  Relaxed<bool> asks_header_;
  std::atomic<uint64_t> announced_{0};  // By CDC; set under the link's lock.
  std::atomic<uint64_t> seen_{0};       // In the header.
  // Not 0 while the writer coalesces. Each such spell has its own number.
  std::atomic<uint64_t> following_{0};

 private:
  void OnCdc(Bytes message) final;
  void OnScan() final;
  bool IsCatchingUp();
  size_t FetchMore(size_t known);
  void StopFollowing();

  // Our cursors when the reader last ran out, and how often in a row it has
  // done so without a write in between.
  uint64_t consumed_at_run_out_ = 0;
  uint64_t produced_at_run_out_ = 0;
  uint32_t one_way_run_outs_ = 0;

  alignas(kCacheLine) const std::shared_ptr<linkgroup::Ring> ring_;
  const std::shared_ptr<const PeerLiveness> peer_liveness_;
  const EventSource events_;
  const bool posts_data_;
  Relaxed<uint64_t> tcp_start_;
  Relaxed<size_t> first_window_;
  Relaxed<size_t> window_;
  Relaxed<size_t> useful_room_;
  // The position at which the ring last grew, and at which it wraps after that.
  Relaxed<uint64_t> grown_at_;
  Relaxed<uint64_t> lap_end_;
  std::atomic<Listener*> listener_{nullptr};
  std::optional<linkgroup::Token> token_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_TRANSPORT_H_
