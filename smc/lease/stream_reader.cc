#include "smc/lease/stream_reader.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "base/sys.h"

namespace smcsock {
namespace {

// Each round lets the kernel deliver another window of duplicates.
constexpr int kMostDiscards = 64;

uint64_t Excess(uint64_t a, uint64_t b) { return a - std::min(a, b); }

// One attempt, since the peer could keep a loop going. A relative that wins
// instead has seen the same or more.
void Raise(std::atomic<uint64_t>& word, uint64_t value) {
  uint64_t old = word;
  if (old < value) word.compare_exchange_strong(old, value);
}

}  // namespace

struct StreamReader::Sample {
  uint64_t produced = 0;
  std::optional<uint64_t> resend_from;
  std::optional<RingEnd> end;
  bool waived = false;
  // TCP's bytes from the ring's start on: those read, and those queued.
  uint64_t read = 0;
  size_t queued = 0;
};

StreamReader::Status StreamReader::Inspect() const {
  const RingHeader& header = this->header();
  // TCP first: a mapped writer names the start before it stops sending there,
  // and the end before it sends there again.
  const TcpInput::State tcp = tcp_.Look(header.tcp_read);
  const uint32_t outcome = header.outcome;
  Status status{.tcp_offset = tcp.offset,
                .resent = header.resent.Load().has_value(),
                .tcp_ended = tcp.ended,
                .lost = (outcome & RingHeader::kLost) != 0};
  Sample sample{.resend_from = header.resend_from.Load(),
                .end = header.LoadEnd(),
                .waived = (outcome & RingHeader::kWaived) != 0};
  sample.produced = header.produced;
  const std::optional<uint64_t> start = header.start.Load();
  const uint64_t consumed = header.consumed;
  status.position = consumed & ~RingHeader::kFinished;

  if ((consumed & RingHeader::kFinished) != 0 ||
      (sample.end && sample.end->end == 0 && !status.lost)) {
    return {.tcp_offset = tcp.offset,
            .position = status.position,
            .before_ring = tcp.queued,
            .end_known = true,
            .tcp_ended = tcp.ended,
            .can_leave = true,
            .complete = true};
  }
  // On RDMA the word with the start may be the last to land.
  if (!start) sample.end.reset();
  const size_t size = ring().size;
  if (Excess(sample.produced, status.position) > size ||
      (sample.produced != 0 && !start) ||
      (sample.end && (sample.end->resend_from > sample.end->end ||
                      sample.end->end < sample.produced ||
                      sample.end->cut > sample.end->end ||
                      Excess(sample.end->end, status.position) > size))) {
    return {.tcp_offset = tcp.offset, .broken = true};
  }

  const uint64_t prefix = start ? Excess(*start, tcp.offset) : tcp.queued;
  status.before_ring = std::min<uint64_t>(prefix, tcp.queued);
  status.reached_ring = start && prefix == 0;
  sample.read = start ? Excess(tcp.offset, *start) : 0;
  sample.queued = tcp.queued - status.before_ring;
  if (ends_by_message_ && !start && tcp.queued != 0) {
    Raise(this->header().tcp_shown, tcp.offset + tcp.queued);
  }
  sample.end ? InspectEndedRing(sample, status)
             : InspectOpenRing(sample, status);

  // What has been shown as readable stays so. The writer has heard of no read,
  // so it re-sends from the ring's first byte, and these are the same bytes.
  if (ends_by_message_ && start && !sample.end && !sample.waived &&
      status.position == 0 && header.tcp_shown > *start) {
    status.start_overtaken = true;
    status.before_ring =
        std::min<uint64_t>(Excess(header.tcp_shown, tcp.offset), tcp.queued);
    status.in_ring = 0;
  }
  if (status.before_ring < prefix) {
    status.in_ring = 0;
    // The bytes that lead up to the ring will never come.
    status.lost |= tcp.ended;
  }
  if ((outcome & RingHeader::kReset) != 0) {
    status.can_leave = true;
    status.complete = status.in_ring == 0;
  } else if (status.lost) {
    if (!status.end_known) status.after_ring = 0;
    status.can_seal = status.can_leave = status.complete = false;
    status.can_never_leave = true;
    status.reset_due = status.before_ring + status.after_ring == 0 &&
                       (prefix == 0 || tcp.ended);
  }
  return status;
}

void StreamReader::InspectOpenRing(const Sample& sample, Status& status) const {
  status.in_ring = Excess(sample.produced, status.position);
  status.ring_unread = status.in_ring != 0;
  status.unexplained = sample.queued + sample.read != 0 || status.tcp_ended;
  if (ends_by_message_) {
    // TCP may have overtaken the message, so its bytes may be duplicates. If we
    // took some before the start had landed, the ring's are.
    if (sample.read != 0) status.in_ring = 0;
    status.awaits_link = true;
    return;
  }
  // The writer has not re-sent, so somebody else wrote these bytes.
  status.after_ring = sample.queued;
  status.after_ring_is_next = true;
  status.can_seal = !status.ring_unread && !sample.resend_from;
  status.can_leave = status.complete =
      !status.ring_unread &&
      (sample.resend_from == status.position || status.tcp_ended);
  status.can_never_leave = status.ring_unread && status.tcp_ended;
}

void StreamReader::InspectEndedRing(const Sample& sample, Status& status) {
  const auto [from, end, cut] = *sample.end;
  const uint64_t resend_end = cut.value_or(end);
  // From here on, TCP's bytes are numbered as the ring's are, up to a cut.
  const uint64_t tcp_next = from + sample.read;
  const uint64_t tcp_last = tcp_next + sample.queued;
  uint64_t& position = status.position;
  // What somebody has read from TCP is not to be read from the ring.
  if (from <= position && (!sample.waived || position >= sample.produced)) {
    position = std::max(position, std::min(tcp_next, resend_end));
  }
  const uint64_t landed = std::max(sample.produced, position);
  status.end_known = true;
  status.in_ring = landed - position;
  status.ring_unread = status.in_ring != 0;
  status.duplicates =
      Excess(std::min(sample.waived ? landed : position, resend_end), tcp_next);
  status.queued_duplicates = std::min(status.duplicates, sample.queued);
  if (status.tcp_ended) status.duplicates = status.queued_duplicates;
  // They cannot be discarded from behind bytes that are still to be read.
  if (!status.reached_ring) status.queued_duplicates = 0;

  // On RDMA, word of a cut may come before the CDC of the ring's last bytes.
  const bool follows_on = landed >= end || (!cut && tcp_next <= landed);
  const uint64_t repeats_end = std::min(landed, resend_end);
  if (follows_on)
    status.after_ring = Excess(tcp_last, std::max(repeats_end, tcp_next));
  status.after_ring_is_next = tcp_next >= repeats_end;
  status.awaits_link =
      landed < end && (!follows_on || (status.tcp_ended && tcp_last < end));

  const bool only_in_ring = position < end && (cut || tcp_next > position);
  // Somebody has read across the gap behind our back.
  if (cut && position < end && tcp_next > *cut) {
    status.lost = true;
    status.after_ring = 0;
  }
  const bool rest_will_come = position >= end || tcp_last >= end ||
                              (status.resent && !status.tcp_ended);
  status.can_leave = !only_in_ring && rest_will_come && status.duplicates == 0;
  status.can_never_leave =
      only_in_ring || (status.tcp_ended && !rest_will_come);
  status.complete =
      status.can_leave && (!status.ring_unread || tcp_last >= landed);
}

StreamReader::Status StreamReader::Update() {
  Status status = Inspect();
  if (status.queued_duplicates != 0 && tcp_.TryLock()) {
    // A relative may have discarded since that look.
    status = Inspect();
    for (int i = 0; i < kMostDiscards && status.queued_duplicates != 0; ++i) {
      const size_t count = tcp_.Discard(status.queued_duplicates);
      if (count == 0) break;
      SetTcpOffset(status.tcp_offset + count);
      status = Inspect();
    }
    tcp_.Unlock();
  }
  SetTcpOffset(status.tcp_offset);
  Raise(header().consumed, status.position);
  return status;
}

void StreamReader::SetTcpOffset(uint64_t offset) {
  Raise(header().tcp_read, offset);
}

bool StreamReader::Consume(uint64_t position, size_t size) {
  return header().consumed.compare_exchange_strong(position, position + size);
}

bool StreamReader::Finish(uint64_t position) {
  return header().consumed.compare_exchange_strong(
             position, position | RingHeader::kFinished) ||
         finished();
}

uint64_t StreamReader::RequestEnd() {
  header().end_requested = 1;
  // Pairs with MappedTransport::Commit: our next look sees the write, or the
  // writer sees the request.
  sys::StoreLoadFence();
  const uint64_t consumed = header().position();
  return Has(RingHeader::kWaived) ? std::max(consumed, header().produced.load())
                                  : consumed;
}

void StreamReader::Seal() {
  header().resend_from.StoreIfUnset(header().position());
}

void StreamReader::Waive() {
  // With a waiver, what has gone from TCP counts as discarded and not as read.
  // So it must not cover bytes that TCP has brought before the ring did.
  const Status status = Update();
  if (status.ring_unread && !status.start_overtaken &&
      (status.in_ring != 0 || !status.reached_ring)) {
    header().outcome |= RingHeader::kWaived;
  }
  const uint64_t position = RequestEnd();
  if (!ends_by_message_) header().resend_from.StoreIfUnset(position);
}

}  // namespace smcsock
