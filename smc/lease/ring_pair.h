// The data path of an upgraded connection: a ring in each direction, their
// cursors, and the CDC messages that move them.
//
// One thread at a time writes, and one at a time reads. The const queries may
// be called by anyone.

#ifndef SMCSOCK_SMC_LEASE_RING_PAIR_H_
#define SMCSOCK_SMC_LEASE_RING_PAIR_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/bytes.h"
#include "base/mapping.h"
#include "base/mutex.h"
#include "base/sys.h"
#include "linkgroup/link.h"
#include "linkgroup/ring_pool.h"
#include "smc/lease/ring_header.h"
#include "smc/protocol/cdc.h"
#include "smc/ring/event_source.h"

namespace smcsock {

class RingPair : public linkgroup::Subscriber {
 public:
  // What an arrival changed.
  enum News : uint32_t { kData = 1, kRoom = 2, kState = 4 };

  // The peer's receive ring.
  struct Remote {
    linkgroup::Token token{};
    wr::Rkey rkey{};
    uint64_t address = 0;
    size_t size = 0;
    // One of these: the ring itself, or our copy, of at least the same size.
    std::shared_ptr<std::byte> mapping;
    std::shared_ptr<linkgroup::Ring> staging;
  };

  RingPair(std::shared_ptr<linkgroup::Link> link,
           std::shared_ptr<linkgroup::Ring> ring);
  virtual ~RingPair() = default;

  // Once, before anything else is called. CDCs are ignored until then.
  // The peer uses the first `rx_size` bytes of our ring.
  void Connect(Remote remote, size_t rx_size);

  linkgroup::Link& link() const { return *link_; }
  const EventSource& events() const { return events_; }
  bool mapped() const { return mapped_; }
  const std::shared_ptr<linkgroup::Ring>& ring() const { return ring_; }
  const std::shared_ptr<linkgroup::Ring>& staging() const {
    return remote_.staging;
  }
  // The peer sent an impossible cursor.
  bool broken() const { return broken_; }

  // Writing.

  // Names the TCP offset at which the ring starts. Until the reader gets there,
  // only `first_window` bytes are taken. False if the link has no room.
  [[nodiscard]] bool Start(uint64_t tcp_offset, size_t first_window);
  size_t tx_size() const { return tx_size_; }
  uint64_t produced() const { return produced_; }
  uint64_t acknowledged() const {
    return acknowledged_.load(std::memory_order_acquire);
  }
  size_t Room() const {
    return mapped_ || link_->HasRoom() ? WindowAt(acknowledged()) : 0;
  }
  // As TCP does, wakes a writer only for a useful amount.
  bool Writable() const { return Room() > first_window_ / 3; }
  // Up to `size` contiguous bytes of our side of the ring, from `position`.
  MutableBytes TxSpan(uint64_t position, size_t size) const {
    const size_t offset = position & (tx_size_ - 1);
    return {tx_data_ + offset, std::min(size, tx_size_ - offset)};
  }
  // Publishes the next `size` bytes. False if the link has no room, and then
  // they count as not written.
  [[nodiscard]] bool Commit(size_t size) {
    if (!mapped_) return CommitByRdma(size);
    const uint64_t end = produced_ + size;
    // Before the post, so that an acknowledgement never overtakes it.
    produced_ = end;
    // Pairs with LoadProduced. From here the bytes survive our death.
    tx_header_->produced.store(end, std::memory_order_release);
    if (coalescing_ && consumed_at_last_cdc_ == consumed_) {
      // Pairs with StopFollowing and CutRx: the reader sees the cursor, or we
      // see its flag.
      sys::StoreLoadFence();
      if (tx_header_->coalescing.load(std::memory_order_relaxed) != 0) {
        ClaimLine(kLookAhead);
        return true;
      }
    }
    AnnounceWrite(size);
    return true;
  }
  // The count of work requests that covers all of ours.
  uint64_t last_post() const { return last_post_; }

  // Reading.

  size_t rx_size() const { return rx_size_; }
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
  Bytes RxSpan(uint64_t position, size_t size) const {
    const size_t offset = position & (rx_size_ - 1);
    return {rx_data_ + offset, std::min(size, rx_size_ - offset)};
  }
  // Starts a short message on its way from the other core.
  void PrefetchInput() const {
    __builtin_prefetch(RxSpan(consumed_, 1).data());
    if (consumed_ % kCacheLine != 0)
      __builtin_prefetch(RxSpan(consumed_ + kCacheLine, 1).data());
  }
  // Commits a read. False if a cut came first: TCP will bring the same bytes.
  [[nodiscard]] bool Consume(size_t size) {
    uint64_t from = consumed_;
    const uint64_t to = from + size;
    // Release, so that the space is reused only after the caller's copy.
    if (mapped_ && !rx_header_->consumed.compare_exchange_strong(
                       from, to, std::memory_order_release,
                       std::memory_order_relaxed)) [[unlikely]] {
      return false;
    }
    consumed_ = to;
    if (Known() > kLookAhead)
      __builtin_prefetch(RxSpan(to + kLookAhead, 1).data());
    // The first report opens the writer's full window. Otherwise our own writes
    // carry the cursor, and only a quarter of a ring is worth a CDC of its own.
    if (to - reported_ >= rx_size_ / 4 || reported_ == 0) [[unlikely]] {
      ReportConsumed();
    }
    return true;
  }
  // The same once the writer has left, when there is nobody to race or tell.
  void Skip(size_t size) { consumed_ += size; }
  // Sends a CDC if anything consumed has not been reported.
  void ReportConsumed();
  bool OwesReport() const { return reported_ != consumed_; }

  // Hand-back.

  std::optional<uint64_t> StartOffset() const;
  void LoadProduced();
  // False if that cannot be the end.
  [[nodiscard]] bool SetFinal(uint64_t position);
  // Whether a cut at `position` of our bytes is possible.
  bool Plausible(uint64_t position) const {
    return acknowledged() <= position && position <= produced_;
  }
  bool ReaderHasCut() const {
    return mapped_ && (tx_header_->interest.load(std::memory_order_relaxed) &
                       RingHeader::kReaderCut) != 0;
  }
  // The rest of this group is for mapped rings only.
  struct Cut {
    uint64_t consumed;
    bool already;
  };
  Cut CutTx();
  void CutRx();
  void MarkResent();
  bool RxIsCut() const { return rx_header_->consumed != consumed_; }
  bool WriterHasResent() const { return rx_header_->resent != 0; }
  // The reader's own word on its progress, for telling a stall.
  uint64_t PeerConsumed() const {
    return tx_header_->consumed & ~RingHeader::kCutBit;
  }
  // Has the peer's waiters look at the header.
  void AnnounceChange();

  // Sleeping, with mapped rings.

  void WantEvents(bool want);
  // Poll the link after this, and only then sleep.
  uint32_t PrepareToSleep();
  // Returns 0 or -errno. A cancellation point.
  int64_t Sleep(uint32_t prepared, timespec* timeout);
  // Does not go by kWantsFutex, which the peer could have cleared.
  void WakeSleepers() { Wake(*rx_header_); }

 protected:
  // Comes under the link's lock.
  virtual void OnNews(uint32_t news) = 0;

 private:
  // How far ahead a stream fetches cache lines from the other core.
  static constexpr size_t kLookAhead = 512;

  // Takes a free line of the peer's ring into our cache, so that a later write
  // need not wait for it.
  void ClaimLine(size_t ahead) const {
    if (WindowAt(acknowledged()) >= ahead + kCacheLine) {
      sys::PrefetchForWrite(TxSpan(produced_ + ahead, 1).data());
    }
  }
  bool CommitByRdma(size_t size);
  void AnnounceWrite(size_t size);
  size_t FetchMore(size_t known);
  void OnCdc(Bytes message) final;
  void OnScan() final;
  size_t WindowAt(uint64_t acknowledged) const {
    const uint64_t end =
        acknowledged + (acknowledged == 0 ? first_window_.get() : tx_size_);
    return end - std::min(end, produced());
  }
  void StartFollowing() {
    following_.store(++times_followed_, std::memory_order_release);
  }
  void StopFollowing();
  bool SendCdc(std::span<const wr::RdmaWrite> writes, uint64_t produced,
               Coalescing coalescing, bool changed);
  wr::RdmaWrite HeaderWrite(size_t offset, uint64_t& value) const;
  static void Wake(RingHeader& header);

  const std::shared_ptr<linkgroup::Link> link_;
  const std::shared_ptr<linkgroup::Ring> ring_;
  const EventSource events_{link_};
  const bool mapped_;
  RingHeader* const rx_header_;
  std::byte* const rx_data_;
  size_t rx_size_ = 0;
  RingHeader* tx_header_ = nullptr;  // Mapped rings only.
  std::byte* tx_data_ = nullptr;
  size_t tx_size_ = 0;
  Relaxed<size_t> first_window_;
  Remote remote_;
  std::atomic<bool> connected_{false};
  Relaxed<bool> broken_;

  // The writer's.
  alignas(kCacheLine) Relaxed<uint64_t> produced_;
  std::atomic<uint64_t> acknowledged_{0};  // Set under the link's lock.
  uint64_t consumed_at_last_cdc_ = 0;
  uint32_t one_way_cdcs_ = 0;
  bool coalescing_ = false;
  Relaxed<uint16_t> sequence_;  // Informative, so a lost count is harmless.
  std::atomic<uint64_t> last_post_{0};

  // The reader's.
  alignas(kCacheLine) Relaxed<uint64_t> consumed_;
  Relaxed<uint64_t> reported_;
  std::atomic<uint64_t> announced_{0};  // By CDC; set under the link's lock.
  std::atomic<uint64_t> seen_{0};       // In the header.
  std::atomic<uint64_t> following_{0};  // 0, or times_followed_.
  uint64_t times_followed_ = 0;         // Under the link's lock.
  uint64_t last_fetch_ = 0;  // Where the reader was when it last ran out.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_RING_PAIR_H_
