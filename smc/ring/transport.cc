#include "smc/ring/transport.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/sys.h"
#include "smc/ring/link_events.h"

namespace smcsock {
namespace {

constexpr size_t kWorthALook = 2048;
constexpr int kGatheringPauses = 32;
constinit const std::atomic<uint32_t> kNeverSet{0};

}  // namespace

Transport::Transport(Resources resources, bool posts_data)
    : link_(std::move(resources.link)),
      reader_left_(&kNeverSet),
      ring_(std::move(resources.ring)),
      peer_liveness_(std::move(resources.peer_liveness)),
      events_(LinkEvents(link_, peer_liveness_)),
      posts_data_(posts_data) {}

std::optional<linkgroup::Token> Transport::Subscribe() {
  return token_ = link_->Subscribe(this);
}

void Transport::Unsubscribe() {
  if (token_) link_->Unsubscribe(*std::exchange(token_, std::nullopt));
  // The ring keeps its pages in the pool.
  if (rx_.header != nullptr) ChargeGrowth();
}

Reason Transport::Connect(const PeerRing& peer,
                          std::shared_ptr<linkgroup::Ring> staging,
                          size_t receive_size) {
  // A misaligned atomic in the header could fault.
  if (peer.address % alignof(RingHeader) != 0) return Reason::kPeerMisbehaved;
  peer_ = peer;
  rx_ = RingView::At(ring_->region().bytes().data(), receive_size,
                     ring_->capacity());
  return ConnectTx(std::move(staging));
}

bool Transport::Start(uint64_t tcp_offset, size_t first_window) {
  tcp_start_ = tcp_offset;
  first_window_ = std::min(first_window, tx_.size);
  window_ = tx_.size;
  useful_room_ = first_window_ / 3;
  return SendStart(tcp_offset);
}

void Transport::Grow(size_t size, size_t expected) {
  SMCSOCK_DCHECK(2 * tx_.size <= size && size <= tx_.capacity);
  const uint64_t first = acknowledged();
  const uint64_t base = first - ((first - tx_.base) & (tx_.size - 1));
  const size_t used = produced() - base;
  // One call costs much less than a fault for each page.
  sys::Call(SYS_madvise, tx_.data, std::min(size, used + expected),
            MADV_POPULATE_WRITE);
  // The bytes of the reader's lap stay where they are, and those that have
  // wrapped around now follow them.
  if (used > tx_.size) {
    std::memcpy(tx_.data + tx_.size, tx_.data, used - tx_.size);
    grown_at_ = produced();
  }
  tx_.size = size;
  tx_.base = base;
  lap_end_ = base + size;
  first_window_ = size;
  window_ = size;
  // A reader may leave a quarter unreported while the window is half the ring.
  useful_room_ = size / 4;
  // Pairs with RingView::Latest.
  tx_.header->shape.store(tx_.shape(), std::memory_order_release);
}

std::optional<uint64_t> Transport::EndWriting(bool offer_resend) {
  // It may lie before what has been acknowledged: a reader that has sealed the
  // ring still reads a write that was under way.
  const uint64_t from = ChooseResendStart(offer_resend);
  return from <= produced() && produced() - from <= tx_.size
             ? std::optional(from)
             : std::nullopt;
}

bool Transport::IsCatchingUp() {
  const uint64_t step =
      consumed_ - std::exchange(consumed_at_run_out_, consumed_);
  if (step == 0) return false;
  const bool one_way =
      std::exchange(produced_at_run_out_, produced_) == produced_;
  one_way_run_outs_ = one_way ? one_way_run_outs_ + 1 : 0;
  return one_way_run_outs_ > kOneWayMessages && step <= kWorthALook;
}

size_t Transport::FetchMore(size_t known) {
  // Each look at the header takes its line from a streaming writer, and stalls
  // it. A reader that keeps catching up does better to let bytes gather.
  if (known == 0 && following() && IsCatchingUp()) {
    for (int i = 0; i < kGatheringPauses; ++i) sys::Relax();
  }
  if (!IsUpToDate()) link_->Poll();
  return Available();
}

void Transport::Resynchronise() {
  const uint64_t consumed = rx_.header->position();
  if (consumed - consumed_ > rx().size) {
    broken_ = true;
    return;
  }
  consumed_ = consumed;
  LoadProduced();
}

void Transport::ReportConsumed() {
  if (OwesReport()) SendReport();
}

wr::Message Transport::MakeCdc(uint64_t produced, uint64_t consumed,
                               Coalescing coalescing, bool changed) {
  sequence_ += 1;
  return Cdc{sequence_,
             peer_.token,
             Cursor::At(produced, peer_.size),
             Cursor::At(consumed, rx_.size),
             coalescing,
             changed}
      .Encode();
}

void Transport::OnCdc(Bytes message) {
  Listener* listener = listener_.load(std::memory_order_acquire);
  if (listener == nullptr) return;
  const Cdc cdc = Cdc::Decode(message);
  const uint64_t consumed = consumed_;
  const uint64_t produced = produced_;
  const int64_t unread = cdc.producer.DistanceFrom(consumed, rx_.size);
  const int64_t in_flight = -cdc.consumer.DistanceFrom(produced, peer_.size);
  if (unread > static_cast<int64_t>(rx().size) || in_flight < 0 ||
      cdc.producer.offset >= rx_.size || cdc.consumer.offset >= peer_.size)
      [[unlikely]] {
    broken_ = true;
    return listener->OnNews(kNewState);
  }
  uint32_t news = cdc.changed ? kNewState : 0U;
  if (unread > 0 &&
      consumed + unread > announced_.load(std::memory_order_relaxed)) {
    PrefetchInput();
    if (asks_header_) __builtin_prefetch(&rx_.header->produced);
    announced_.store(consumed + unread, std::memory_order_release);
    news |= kNewData;
  }
  news |= AfterCdc(cdc.coalescing);
  if (static_cast<uint64_t>(in_flight) <
      produced - acknowledged_.load(std::memory_order_relaxed)) {
    // Like TCP, tell only a writer that was short of room. The exchange orders
    // this against a writer that fills the ring meanwhile.
    const uint64_t before = acknowledged_.exchange(produced - in_flight);
    if (WindowAt(before) <= useful_room()) news |= kNewRoom;
  }
  if (news != 0) listener->OnNews(news);
}

void Transport::OnScan() {
  Listener* listener = listener_.load(std::memory_order_acquire);
  if (listener == nullptr) return;
  uint32_t news = ScanHeader();
  const uint64_t seen = seen_.load(std::memory_order_acquire);
  if (seen > announced_.load(std::memory_order_relaxed)) {
    announced_.store(seen, std::memory_order_release);
    news |= kNewData;
  }
  const uint64_t consumed =
      rx_.header->reverse_consumed.load(std::memory_order_acquire);
  if (consumed > produced_) {
    broken_ = true;
  } else if (consumed > acknowledged()) {
    acknowledged_.store(consumed, std::memory_order_release);
    news |= kNewRoom;
  }
  // The CDC that was left out may have told of an end.
  if (broken_ || failed() || rx_.header->LoadEnd() || EndRequested()) {
    news |= kNewState;
  }
  if (news != 0) listener->OnNews(news);
}

void Transport::LoadProduced() {
  const uint64_t produced =
      rx_.header->produced.load(std::memory_order_acquire);
  if (produced > consumed_ + rx().size) [[unlikely]] {
    broken_ = true;
    return;
  }
  if (produced <= seen_.load(std::memory_order_relaxed)) return;
  PrefetchInput();
  RaiseTo(seen_, produced);
}

void Transport::StopFollowing() {
  uint64_t spell = following_.load(std::memory_order_acquire);
  rx_.header->watched.store(0, std::memory_order_relaxed);
  rx_.header->coalescing.store(0, std::memory_order_release);
  sys::StoreLoadFence();
  LoadProduced();
  // This comes last, since other threads then trust Known. It fails if the
  // writer has begun to coalesce again, which OnCdc has told the waiters.
  following_.compare_exchange_strong(spell, 0);
}

void Transport::RaiseTo(std::atomic<uint64_t>& word, uint64_t value) {
  uint64_t old = word.load(std::memory_order_relaxed);
  while (old < value &&
         !word.compare_exchange_weak(old, value, std::memory_order_release,
                                     std::memory_order_relaxed)) {
  }
}

}  // namespace smcsock
