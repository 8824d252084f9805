#include "smc/lease/ring_pair.h"

#include <linux/futex.h>

#include <array>
#include <climits>
#include <utility>

#include "base/sys.h"
#include "smc/protocol/cdc.h"

namespace smcsock {
namespace {

using linkgroup::kRingHeaderSize;

// After this many writes with nothing read in between, the traffic is a stream,
// and one CDC at a time will do.
constexpr uint32_t kOneWayCdcs = 4;
constexpr size_t kWorthALook = 2048;
constexpr int kGatheringPauses = 32;

void RaiseTo(std::atomic<uint64_t>& word, uint64_t value) {
  uint64_t old = word.load(std::memory_order_relaxed);
  while (old < value &&
         !word.compare_exchange_weak(old, value, std::memory_order_release,
                                     std::memory_order_relaxed)) {
  }
}

}  // namespace

RingPair::RingPair(std::shared_ptr<linkgroup::Link> link,
                   std::shared_ptr<linkgroup::Ring> ring)
    : link_(std::move(link)),
      ring_(std::move(ring)),
      mapped_(link_->mapped()),
      rx_header_(reinterpret_cast<RingHeader*>(ring_->region().bytes().data())),
      rx_data_(ring_->data()) {}

void RingPair::Connect(Remote remote, size_t rx_size) {
  rx_size_ = rx_size;
  remote_ = std::move(remote);
  tx_size_ = remote_.size;
  if (mapped_) {
    tx_header_ = reinterpret_cast<RingHeader*>(remote_.mapping.get());
    tx_data_ = remote_.mapping.get() + kRingHeaderSize;
  } else {
    tx_data_ = remote_.staging->data();
  }
  connected_.store(true, std::memory_order_release);
}

wr::RdmaWrite RingPair::HeaderWrite(size_t offset, uint64_t& value) const {
  return {{reinterpret_cast<std::byte*>(&value), sizeof value},
          false,
          remote_.address + offset,
          remote_.rkey};
}

bool RingPair::Start(uint64_t tcp_offset, size_t first_window) {
  first_window_ = std::min(first_window, tx_size_);
  uint64_t start = tcp_offset + 1;
  if (mapped_) {
    tx_header_->start.store(start, std::memory_order_release);
    return SendCdc({}, 0, Coalescing::kAsBefore, true);
  }
  const wr::RdmaWrite write = HeaderWrite(offsetof(RingHeader, start), start);
  return SendCdc({&write, 1}, 0, Coalescing::kAsBefore, true);
}

bool RingPair::CommitByRdma(size_t size) {
  const uint64_t from = produced_;
  produced_ = from + size;
  std::array<wr::RdmaWrite, 2> writes;
  size_t count = 0;
  for (size_t done = 0; done < size; ++count) {
    const MutableBytes piece = TxSpan(from + done, size - done);
    writes[count] = {
        {piece.data(), static_cast<uint32_t>(piece.size()),
         remote_.staging->region().lkey()},
        true,
        remote_.address + kRingHeaderSize + ((from + done) & (tx_size_ - 1)),
        remote_.rkey};
    done += piece.size();
  }
  if (SendCdc({writes.data(), count}, from + size, Coalescing::kAsBefore,
              false))
    return true;
  produced_ = from;
  return false;
}

void RingPair::AnnounceWrite(size_t size) {
  if (std::exchange(consumed_at_last_cdc_, consumed_) != consumed_)
    one_way_cdcs_ = 0;
  coalescing_ = ++one_way_cdcs_ > kOneWayCdcs;
  if (coalescing_) tx_header_->coalescing.store(1, std::memory_order_relaxed);
  SendCdc({}, produced_, coalescing_ ? Coalescing::kOn : Coalescing::kOff,
          false);
  // The next message is likely to be much like this one.
  for (size_t at = 0; at < std::min(size, kLookAhead); at += kCacheLine) {
    ClaimLine(at + kCacheLine - 1);
  }
}

size_t RingPair::FetchMore(size_t known) {
  // Each look at the header takes its line from a streaming writer, and stalls
  // it. A reader that keeps catching up does better to let bytes gather.
  if (following() && known == 0 &&
      consumed_ - std::exchange(last_fetch_, consumed_) - 1 < kWorthALook) {
    for (int i = 0; i < kGatheringPauses; ++i) sys::Relax();
  }
  link_->Poll();
  return Available();
}

bool RingPair::SendCdc(std::span<const wr::RdmaWrite> writes, uint64_t produced,
                       Coalescing coalescing, bool changed) {
  uint64_t consumed = consumed_;
  sequence_ += 1;
  wr::Message cdc = Cdc{sequence_,
                        remote_.token,
                        Cursor::At(produced, remote_.size),
                        Cursor::At(consumed, rx_size_),
                        coalescing,
                        changed}
                        .Encode();
  if (!mapped_) {
    std::array<wr::RdmaWrite, 2> cursors;
    const std::optional<uint64_t> posted = link_->Send(writes, cdc, true, [&] {
      cursors = {HeaderWrite(offsetof(RingHeader, reverse_consumed), consumed),
                 HeaderWrite(offsetof(RingHeader, produced), produced)};
      // Only the writer may move the producer cursor, or it could go back.
      return std::span<const wr::RdmaWrite>(cursors).first(writes.empty() ? 1
                                                                          : 2);
    });
    if (!posted) return false;
    RaiseTo(last_post_, *posted);
    reported_ = consumed;
    return true;
  }

  const auto instead = [&] {
    tx_header_->reverse_consumed.store(consumed_, std::memory_order_release);
    return std::span<const wr::RdmaWrite>();
  };
  std::atomic<uint32_t>& interest = tx_header_->interest;
  const bool solicited =
      (interest.load(std::memory_order_relaxed) & RingHeader::kWantsEvent) != 0;
  link_->Send({}, cdc, solicited, instead);
  reported_ = consumed;
  // Pairs with PrepareToSleep and WantEvents: a sleeper finds the CDC when it
  // polls, or we find its flag.
  sys::StoreLoadFence();
  const uint32_t wants = interest.load(std::memory_order_relaxed);
  if ((wants & RingHeader::kWantsEvent) != 0 && !solicited) [[unlikely]] {
    link_->Send({}, cdc, true, instead);
  }
  if ((wants & RingHeader::kWantsFutex) != 0) Wake(*tx_header_);
  return true;
}

// The writer may be between moving its cursor and posting the bytes, so a CDC
// from anyone else names a producer cursor that the peer has already passed.
void RingPair::ReportConsumed() {
  if (OwesReport()) SendCdc({}, acknowledged(), Coalescing::kAsBefore, false);
}

void RingPair::AnnounceChange() {
  SendCdc({}, acknowledged(), Coalescing::kAsBefore, true);
}

void RingPair::OnCdc(Bytes message) {
  if (!connected_.load(std::memory_order_acquire)) return;
  const Cdc cdc = Cdc::Decode(message);
  const uint64_t consumed = consumed_;
  const uint64_t produced = produced_;
  const int64_t unread = cdc.producer.DistanceFrom(consumed, rx_size_);
  const int64_t in_flight = -cdc.consumer.DistanceFrom(produced, remote_.size);
  if (unread > static_cast<int64_t>(rx_size_) || in_flight < 0 ||
      cdc.producer.offset >= rx_size_ || cdc.consumer.offset >= remote_.size)
      [[unlikely]] {
    broken_ = true;
    return OnNews(kState);
  }
  uint32_t news = cdc.changed ? kState : 0U;
  if (unread > 0 &&
      consumed + unread > announced_.load(std::memory_order_relaxed)) {
    PrefetchInput();
    announced_.store(consumed + unread, std::memory_order_release);
    news |= kData;
  }
  if (cdc.coalescing == Coalescing::kOn && mapped_) {
    StartFollowing();
    news |= kData;
  } else if (cdc.coalescing == Coalescing::kOff) {
    following_.store(0, std::memory_order_release);
  }
  if (static_cast<uint64_t>(in_flight) <
      produced - acknowledged_.load(std::memory_order_relaxed)) {
    // Like TCP, tell only a writer that was short of room. The exchange orders
    // this against a writer that fills the ring meanwhile.
    const uint64_t before = acknowledged_.exchange(produced - in_flight);
    if (WindowAt(before) <= first_window_ / 3) news |= kRoom;
  }
  if (news != 0) OnNews(news);
}

void RingPair::OnScan() {
  if (!connected_.load(std::memory_order_acquire)) return;
  // Without mapped rings, the room may be the link's.
  uint32_t news = mapped_ ? 0U : kRoom;
  // A CDC that was left out may have begun coalescing.
  if (mapped_ && rx_header_->coalescing.load(std::memory_order_relaxed) != 0) {
    StartFollowing();
  }
  LoadProduced();
  ExpectCdc();
  const uint64_t seen = seen_.load(std::memory_order_acquire);
  if (seen > announced_.load(std::memory_order_relaxed)) {
    announced_.store(seen, std::memory_order_release);
    news |= kData;
  }
  const uint64_t consumed =
      rx_header_->reverse_consumed.load(std::memory_order_acquire);
  if (consumed > produced_) {
    broken_ = true;
  } else if (consumed > acknowledged()) {
    acknowledged_.store(consumed, std::memory_order_release);
    news |= kRoom;
  }
  if (broken_ || link_->failed()) news |= kState;
  if (news != 0) OnNews(news);
}

void RingPair::LoadProduced() {
  const uint64_t produced =
      rx_header_->produced.load(std::memory_order_acquire);
  if (produced > consumed_ + rx_size_) [[unlikely]] {
    broken_ = true;
    return;
  }
  RaiseTo(seen_, produced);
}

void RingPair::StopFollowing() {
  uint64_t begun = following_.load(std::memory_order_acquire);
  rx_header_->coalescing.store(0, std::memory_order_release);
  sys::StoreLoadFence();
  LoadProduced();
  // This comes last, since other threads then trust Known. It fails if the
  // writer has begun to coalesce again, which OnCdc has told the waiters.
  following_.compare_exchange_strong(begun, 0);
}

std::optional<uint64_t> RingPair::StartOffset() const {
  const uint64_t start = rx_header_->start.load(std::memory_order_acquire);
  return start != 0 ? std::optional(start - 1) : std::nullopt;
}

bool RingPair::SetFinal(uint64_t position) {
  if (position < consumed_ + Known() || position > consumed_ + rx_size_) {
    return false;
  }
  RaiseTo(seen_, position);
  return true;
}

RingPair::Cut RingPair::CutTx() {
  // Testing only the bit compiles to one instruction, not to a loop that a
  // scribbling peer could keep going.
  const bool already = (tx_header_->consumed.fetch_or(RingHeader::kCutBit) &
                        RingHeader::kCutBit) != 0;
  return {PeerConsumed(), already};
}

void RingPair::CutRx() {
  rx_header_->consumed.fetch_or(RingHeader::kCutBit);
  rx_header_->interest.fetch_or(RingHeader::kReaderCut);
  LoadProduced();
}

void RingPair::MarkResent() {
  tx_header_->resent.store(1, std::memory_order_release);
}

void RingPair::WantEvents(bool want) {
  if (!mapped_) return;
  if (want) {
    rx_header_->interest.fetch_or(RingHeader::kWantsEvent);
  } else {
    rx_header_->interest.fetch_and(~RingHeader::kWantsEvent);
  }
}

uint32_t RingPair::PrepareToSleep() {
  rx_header_->interest.fetch_or(RingHeader::kWantsFutex);
  // If a wake-up has cleared the flag already, the sleep will not begin.
  return rx_header_->interest.load() | RingHeader::kWantsFutex;
}

int64_t RingPair::Sleep(uint32_t prepared, timespec* timeout) {
  return sys::CallCancellable(SYS_futex, &rx_header_->interest, FUTEX_WAIT,
                              prepared, timeout);
}

void RingPair::Wake(RingHeader& header) {
  header.interest.fetch_and(~RingHeader::kWantsFutex);
  header.interest.fetch_add(RingHeader::kWakeCount);
  sys::Call(SYS_futex, &header.interest, FUTEX_WAKE, INT_MAX);
}

}  // namespace smcsock
