#include "smc/ring/rdma_transport.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/settings.h"

namespace smcsock {

Reason RdmaTransport::ConnectTx(std::shared_ptr<linkgroup::Ring> staging) {
  staging_ = std::move(staging);
  tx_ = {.data = staging_->data(), .size = peer_.size, .capacity = peer_.size};
  return Reason::kNone;
}

wr::RdmaWrite RdmaTransport::HeaderWrite(size_t offset,
                                         std::span<uint64_t> words) const {
  return {{reinterpret_cast<std::byte*>(words.data()),
           static_cast<uint32_t>(words.size_bytes())},
          false,
          peer_.address + offset,
          peer_.rkey};
}

wr::RdmaWrite RdmaTransport::DataWrite(MutableBytes piece) const {
  return {
      {piece.data(), static_cast<uint32_t>(piece.size()),
       staging_->region().lkey()},
      true,
      peer_.address + linkgroup::kRingHeaderSize + (piece.data() - tx_.data),
      peer_.rkey};
}

bool RdmaTransport::SendStart(uint64_t tcp_offset) {
  uint64_t word = OptionalWord::Encode(tcp_offset);
  const wr::RdmaWrite write =
      HeaderWrite(offsetof(RingHeader, start), {&word, 1});
  return Post({&write, 1}, 0, true);
}

bool RdmaTransport::ReportProgress() {
  uint64_t tcp_read = rx_.header->tcp_read;
  if (consumed_ == 0 && Known() != 0 && tcp_read != reported_tcp_read_) {
    const wr::RdmaWrite write =
        HeaderWrite(offsetof(RingHeader, reverse_tcp_read), {&tcp_read, 1});
    if (!Post({&write, 1}, acknowledged(), false)) return true;
    reported_tcp_read_ = tcp_read;
  }
  // While our own writes carry the cursor, the next one is likely to as well.
  if (reported_at_last_tick_ == reported_) ReportConsumed();
  reported_at_last_tick_ = reported_;
  return OwesReport();
}

bool RdmaTransport::Push() {
  const uint64_t end = produced_;
  if (end == shown_) return true;
  if (!PostWithCdc({}, end, false)) return false;
  shown_ = end;
  return true;
}

bool RdmaTransport::Write(size_t size, bool announce) {
  const uint64_t from = produced_;
  produced_ = from + size;
  std::array<wr::RdmaWrite, 2> writes;
  size_t count = 0;
  for (size_t done = 0; done < size; ++count) {
    const MutableBytes piece = tx_.Span(from + done, size - done);
    writes[count] = DataWrite(piece);
    done += piece.size();
  }
  const uint64_t shown = announce ? from + size : shown_;
  if (!PostWithCdc({writes.data(), count}, shown, false)) {
    produced_ = from;
    return false;
  }
  shown_ = shown;
  NoteUse(from + size, acknowledged());
  return true;
}

bool RdmaTransport::HoldsLargeRing() const {
  return std::max(receive_ring().size(), staging_->size()) > kMinRingSize;
}

// Traffic that takes more than half of a ring would soon find it full.
void RdmaTransport::NoteUse(uint64_t produced, uint64_t consumed) {
  if (produced > consumed + kMinRingSize / 2) {
    used_heavily_.store(true, std::memory_order_relaxed);
  }
}

bool RdmaTransport::PostWithCdc(std::span<const wr::RdmaWrite> writes,
                                uint64_t produced, bool changed) {
  const uint64_t consumed = consumed_;
  wr::Message cdc = MakeCdc(produced, consumed, Coalescing::kAsBefore, changed);
  return NotePosted(link_->Send(writes, cdc), consumed);
}

bool RdmaTransport::Post(std::span<const wr::RdmaWrite> writes,
                         uint64_t produced, bool changed) {
  uint64_t consumed = consumed_;
  wr::Message cdc = MakeCdc(produced, consumed, Coalescing::kAsBefore, changed);
  const wr::RdmaWrite report =
      HeaderWrite(offsetof(RingHeader, reverse_consumed), {&consumed, 1});
  return NotePosted(
      link_->Send(writes, cdc, true, [&] { return std::span(&report, 1); }),
      consumed);
}

bool RdmaTransport::NotePosted(std::optional<uint64_t> posted,
                               uint64_t consumed) {
  if (!posted) return false;
  RaiseTo(last_post_, *posted);
  reported_ = consumed;
  return true;
}

uint64_t RdmaTransport::ChooseResendStart(bool offer_resend) {
  if (!offer_resend) return produced();
  return std::max(acknowledged(),
                  rx_.header->reverse_request.Load().value_or(0));
}

// Not on the control channel, where nothing tells us that it has arrived.
bool RdmaTransport::Cut(uint64_t position) {
  uint64_t word = OptionalWord::Encode(position);
  const wr::RdmaWrite write =
      HeaderWrite(offsetof(RingHeader, cut), {&word, 1});
  return active() && Post({&write, 1}, produced(), true);
}

// Each word says by itself whether it is set, so they may land in any order.
// Only those that are set are written: a later notice may have come first.
bool RdmaTransport::Announce(const Ending& ending) {
  if (!active()) return true;
  std::array<uint64_t, 5> words = {OptionalWord::Encode(ending.start),
                                   OptionalWord::Encode(ending.resend_from),
                                   OptionalWord::Encode(ending.end),
                                   ending.resent ? OptionalWord::Encode(1) : 0,
                                   OptionalWord::Encode(ending.request)};
  static_assert(offsetof(RingHeader, reverse_request) ==
                offsetof(RingHeader, start) + sizeof words - sizeof words[0]);
  std::array<wr::RdmaWrite, 2> writes;
  size_t count = 0;
  if (ending.end) {
    writes[count++] =
        HeaderWrite(offsetof(RingHeader, start),
                    std::span(words).first(ending.resent ? 4 : 3));
  }
  if (ending.request) {
    writes[count++] = HeaderWrite(offsetof(RingHeader, reverse_request),
                                  std::span(words).last(1));
  }
  const bool posted =
      shown_ == produced()
          ? Post({writes.data(), count}, produced(), true)
          : PostWithCdc({writes.data(), count}, produced(), true);
  refused_ = posted ? std::nullopt : std::optional(ending);
  return posted;
}

bool RdmaTransport::WritesLanded() {
  // The lease may have finished since, and then nobody else would repeat it.
  if (refused_) {
    link_->Poll();
    if (!Announce(*std::exchange(refused_, std::nullopt))) return false;
  }
  return link_->Completed(last_post_);
}

void RdmaTransport::OnAnnounced(const Ending& ending) {
  RingHeader& header = *rx_.header;
  if (ending.start) header.start.Store(*ending.start);
  if (ending.resend_from) header.resend_from.Store(*ending.resend_from);
  if (ending.end) header.end.Store(*ending.end);
  if (ending.resent) header.resent.Store(1);
  if (ending.request) header.reverse_request.Store(*ending.request);
}

// The header is where a StreamReader looks, in a fork child too.
uint32_t RdmaTransport::AfterCdc(Coalescing /*coalescing*/) {
  const uint64_t announced = announced_.load(std::memory_order_relaxed);
  rx_.header->produced.store(announced, std::memory_order_release);
  NoteUse(announced, reported_);
  return 0;
}

uint32_t RdmaTransport::ScanHeader() {
  // The scan may be for room in the link.
  return kNewRoom;
}

}  // namespace smcsock
