#include "smc/ring/mapped_transport.h"

#include <linux/futex.h>

#include <algorithm>
#include <climits>
#include <span>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "base/woke_peer.h"

namespace smcsock {

Reason MappedTransport::ConnectTx(
    std::shared_ptr<linkgroup::Ring> /*staging*/) {
  const auto map = [this](size_t size) {
    return link_->domain()->pd->MapRemote(peer_.address, peer_.rkey,
                                          linkgroup::kRingHeaderSize + size);
  };
  // The peer lets its ring grow by granting more memory than it names.
  size_t capacity = std::max(peer_.size, linkgroup::kGrownRingSize);
  mapping_ = map(capacity);
  if (mapping_ == nullptr) {
    capacity = peer_.size;
    mapping_ = map(capacity);
  }
  if (mapping_ == nullptr) return Reason::kNoMemory;
  tx_ = RingView::At(mapping_.get(), peer_.size, capacity);
  reader_left_ = &tx_.header->end_requested;
  return Reason::kNone;
}

bool MappedTransport::SendStart(uint64_t tcp_offset) {
  tx_.header->start.Store(tcp_offset);
  SendCdc(0, Coalescing::kAsBefore, true);
  return true;
}

bool MappedTransport::Commit(size_t size) {
  const uint64_t end = produced_ + size;
  // Before the post, so that an acknowledgement never overtakes it.
  produced_ = end;
  // Pairs with LoadProduced. From here the bytes survive our death.
  tx_.header->produced.store(end, std::memory_order_release);
  const bool is_reply =
      std::exchange(consumed_at_last_write_, consumed_) != consumed_;
  if (is_reply) one_way_cdcs_ = 0;
  if (coalescing_ && (!is_reply || IsWatched())) {
    // Pairs with StopFollowing and StreamReader::Seal: the reader sees the
    // cursor, or we see its flag. SendCdc has the same fence.
    sys::StoreLoadFence();
    if (tx_.header->coalescing.load(std::memory_order_relaxed) != 0) {
      if (is_reply) {
        sequence_ += 1;
        woke_peer = false;
        ClaimLines(size);
      } else {
        ClaimLine(kLookAhead);
      }
      return true;
    }
  }
  AnnounceWrite(size);
  return true;
}

bool MappedTransport::CommitQuietly(size_t size) {
  // A reader that watches the header would see the bytes at once.
  if (!std::exchange(holds_back_, true) && std::exchange(coalescing_, false) &&
      tx_.header->coalescing.load(std::memory_order_relaxed) != 0) {
    SendCdc(produced_, Coalescing::kOff, false);
  }
  produced_ += size;
  tx_.header->produced.store(produced_, std::memory_order_release);
  // Pairs with StreamReader::Seal, as in Commit.
  sys::StoreLoadFence();
  return true;
}

void MappedTransport::AnnounceWrite(size_t size) {
  coalescing_ = ++one_way_cdcs_ > kOneWayMessages || IsWatched();
  if (coalescing_) tx_.header->coalescing.store(1, std::memory_order_relaxed);
  SendCdc(produced_, coalescing_ ? Coalescing::kOn : Coalescing::kOff, false);
  ClaimLines(size);
}

// The next message is likely to be much like the last.
inline void MappedTransport::ClaimLines(size_t size) const {
  for (size_t at = 0; at < std::min(size, kLookAhead); at += kCacheLine) {
    ClaimLine(at + kCacheLine - 1);
  }
}

// Takes a free line of the peer's ring into our cache, so that a later write
// need not wait for it.
inline void MappedTransport::ClaimLine(size_t ahead) const {
  if (WindowAt(acknowledged()) >= ahead + kCacheLine) {
    sys::PrefetchForWrite(tx_.Span(produced_ + ahead, 1).data());
  }
}

bool MappedTransport::SendReport() {
  SendCdc(acknowledged(), Coalescing::kAsBefore, false);
  return true;
}

void MappedTransport::SendCdc(uint64_t produced, Coalescing coalescing,
                              bool changed) {
  const uint64_t consumed = consumed_;
  wr::Message cdc = MakeCdc(produced, consumed, coalescing, changed);
  const auto without_credit = [&] {
    tx_.header->reverse_consumed.store(consumed_, std::memory_order_release);
    return std::span<const wr::RdmaWrite>();
  };
  std::atomic<uint32_t>& interest = tx_.header->interest;
  const bool solicited = changed || (interest.load(std::memory_order_relaxed) &
                                     RingHeader::kWantsEvent) != 0;
  woke_peer = false;
  link_->Send({}, cdc, solicited, without_credit);
  reported_ = consumed;
  // Pairs with Sleep and WantEvents: a sleeper finds the CDC when it polls, or
  // we find its flag.
  sys::StoreLoadFence();
  const uint32_t wants = interest.load(std::memory_order_relaxed);
  if ((wants & RingHeader::kWantsEvent) != 0 && !solicited) [[unlikely]] {
    link_->Send({}, cdc, true, without_credit);
  }
  if ((wants & RingHeader::kWantsFutex) != 0) {
    woke_peer = true;
    Wake(*tx_.header);
  }
  if (woke_peer) sleeps_ += 1;
}

uint64_t MappedTransport::ChooseResendStart(bool offer_resend) {
  const auto [from, by_reader] =
      tx_.header->EndWriting(produced(), offer_resend);
  reader_ended_first_ = by_reader;
  return from;
}

bool MappedTransport::Cut(uint64_t position) {
  if (tx_.header->cut.StoreIfUnset(position)) return false;
  if (active()) SendCdc(acknowledged(), Coalescing::kAsBefore, true);
  return true;
}

bool MappedTransport::Announce(const Ending& ending) {
  if (ending.resent) tx_.header->resent.Store(1);
  if (ending.request) tx_.header->reverse_request.Store(*ending.request);
  if (active()) SendCdc(acknowledged(), Coalescing::kAsBefore, true);
  return true;
}

void MappedTransport::LeaveNotices(uint32_t bits, bool silent) {
  tx_.header->notices.fetch_or(bits);
  if (!silent && active()) SendCdc(acknowledged(), Coalescing::kAsBefore, true);
}

uint32_t MappedTransport::AfterCdc(Coalescing coalescing) {
  if (coalescing == Coalescing::kOn) {
    StartFollowing();
    return kNewData;
  }
  if (coalescing == Coalescing::kOff) {
    following_.store(0, std::memory_order_release);
  }
  return 0;
}

uint32_t MappedTransport::ScanHeader() {
  // A CDC that was left out may have begun coalescing.
  if (rx_.header->coalescing.load(std::memory_order_relaxed) != 0) {
    StartFollowing();
  }
  LoadProduced();
  ExpectCdc();
  return 0;
}

void MappedTransport::Watch() {
  // The writer reads this line on each write. An epoll set needs its CDCs.
  RingHeader& header = *rx_.header;
  if (header.watched.load(std::memory_order_relaxed) == 0 &&
      (header.interest.load(std::memory_order_relaxed) &
       RingHeader::kWantsEvent) == 0) {
    header.watched.store(1, std::memory_order_relaxed);
  }
}

void MappedTransport::WantEvents(bool want) {
  if (want) {
    rx_.header->interest.fetch_or(RingHeader::kWantsEvent);
  } else {
    rx_.header->interest.fetch_and(~RingHeader::kWantsEvent);
  }
  sys::StoreLoadFence();
}

std::optional<int64_t> MappedTransport::Sleep(absl::FunctionRef<bool()> ready,
                                              Nanos timeout) {
  std::atomic<uint32_t>& interest = rx_.header->interest;
  interest.fetch_or(RingHeader::kWantsFutex);
  // If a wake-up has cleared the flag already, the sleep will not begin.
  const uint32_t expected = interest.load() | RingHeader::kWantsFutex;
  ExpectCdc();
  link_->PollLocking();
  // A CDC that began coalescing promises no further one.
  if (following() || ready()) return -EAGAIN;
  sleeps_ += 1;
  return sys::CallCancellable(SYS_futex, &interest, FUTEX_WAIT, expected,
                              SignalDeferral::SleepTimeout(timeout));
}

void MappedTransport::Wake(RingHeader& header) {
  header.interest.fetch_and(~RingHeader::kWantsFutex);
  header.interest.fetch_add(RingHeader::kWakeCount);
  sys::Call(SYS_futex, &header.interest, FUTEX_WAKE, INT_MAX);
}

}  // namespace smcsock
