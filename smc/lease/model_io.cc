#include "smc/lease/model_io.h"

#include <algorithm>
#include <atomic>
#include <optional>

namespace smcsock::model {
namespace {

using When = LeaseIo::Prepared::When;

void Load(uint8_t from, OptionalWord& to) {
  if (from != 0) to.Store(from - 1);
}

}  // namespace

void Load(const Header& from, RingHeader& to) {
  constexpr auto kOrder = std::memory_order_relaxed;
  to.produced.store(from.produced, kOrder);
  Load(from.start, to.start);
  Load(from.resend_from, to.resend_from);
  Load(from.end, to.end);
  if (from.resent) to.resent.Store(1);
  Load(from.reverse_request, to.reverse_request);
  Load(from.cut, to.cut);
  to.consumed.store(from.consumed | (from.finished ? RingHeader::kFinished : 0),
                    kOrder);
  to.tcp_read.store(from.tcp_read, kOrder);
  to.tcp_shown.store(from.tcp_shown, kOrder);
  to.outcome.store(from.outcome, kOrder);
  to.end_requested.store(from.end_requested ? 1 : 0, kOrder);
}

Header Save(const RingHeader& from) {
  return {.produced = static_cast<uint8_t>(from.produced),
          .start = Pack(from.start.Load()),
          .resend_from = Pack(from.resend_from.Load()),
          .end = Pack(from.end.Load()),
          .resent = from.resent.Load().has_value(),
          .reverse_request = Pack(from.reverse_request.Load()),
          .cut = Pack(from.cut.Load()),
          .consumed = static_cast<uint8_t>(from.position()),
          .finished = from.finished(),
          .tcp_read = static_cast<uint8_t>(from.tcp_read),
          .tcp_shown = static_cast<uint8_t>(from.tcp_shown),
          .outcome = static_cast<uint8_t>(from.outcome),
          .end_requested = from.end_requested != 0};
}

Ending EndingIn(Message message) {
  return {.start = Unpack(message.start),
          .resend_from = Unpack(message.resend_from),
          .end = Unpack(message.end),
          .resent = message.resent != 0,
          .request = Unpack(message.request)};
}

void Land(Message post, Header& ring) {
  if (post.kind == Message::kByte) ++ring.produced;
  if (post.start != 0) ring.start = post.start;
  if (post.resend_from != 0) ring.resend_from = post.resend_from;
  if (post.end != 0) ring.end = post.end;
  if (post.resent != 0) ring.resent = true;
  if (post.request != 0) ring.reverse_request = post.request;
  if (post.cut != 0) ring.cut = post.cut;
}

void Io::Notify(Message notice) {
  if (!state_.channel_lost) self_.notices.Push(notice);
}

bool Io::Post(Message post) {
  if (!rdma_) {
    Land(post, peer_.ring);
  } else if (self_.link_full) {
    return false;
  } else if (state_.link_failed) {
    self_.posts_lost = true;
  } else {
    self_.posts.Push(post);
  }
  return true;
}

bool Io::Commit() {
  if (!Post({.kind = Message::kByte})) return false;
  ++self_.produced;
  return true;
}

LeaseIo::Rings Io::LookAtRings() {
  if (self_.lease == End::Lease::kTail) return {};
  return {.peer_dead = peer_is_dead(),
          .link_failed = self_.knows_link_failed,
          .broken = mistake_ == Mistake::kCallRingBroken && self_.produced != 0,
          .end_requested = (!rdma_ && peer_.ring.end_requested) ||
                           self_.ring.reverse_request != 0};
}

LeaseIo::Prepared Io::PrepareToReceive() {
  return {tcp_.input_ended() ? When::kNever : When::kNow, self_.kernel.read};
}

LeaseIo::Prepared Io::PrepareToSend() {
  if (self_.knows_link_failed) return {};
  if (!tcp_.takes_writes()) return {When::kNever};
  return {self_.kernel.room == Kernel::kPlenty ? When::kNow : When::kLater,
          self_.kernel.sent};
}

bool Io::Switch(uint64_t tcp_offset) {
  self_.first_in_ring = self_.written;
  return Post({.kind = Message::kStart, .start = Pack(tcp_offset)});
}

LeaseIo::Written Io::EndWriting(bool offer_resend) {
  uint64_t from = self_.produced;
  if (!rdma_) {
    self_.sealed = peer_.ring.resend_from != 0;
    RingHeader header{};
    Load(peer_.ring, header);
    from = header.EndWriting(self_.produced, offer_resend).resend_from;
    peer_.ring = Save(header);
  } else if (offer_resend) {
    from = std::max<uint64_t>(self_.acknowledged,
                              Unpack(self_.ring.reverse_request).value_or(0));
  }
  self_.acknowledged = 0;
  return {self_.produced,
          from <= self_.produced ? std::optional(from) : std::nullopt};
}

size_t Io::Resend(uint64_t from) {
  if (tcp_.over() || !tcp_.takes_writes() ||
      mistake_ == Mistake::kResendNothing) {
    return self_.produced - from;
  }
  if (mistake_ == Mistake::kResendOneTooMany && from != 0) {
    (void)tcp_.Send(self_.first_in_ring + from - 1);
  }
  uint64_t next = from;
  while (next < self_.produced && tcp_.Send(self_.first_in_ring + next)) ++next;
  self_.was_full |= next < self_.produced;
  return next - from;
}

bool Io::ReaderHasAll() {
  return !self_.sealed && WritesLanded() &&
         mistake_ != Mistake::kInsistOnResend;
}

bool Io::Cut(uint64_t /*from*/, uint64_t cut) {
  if (mistake_ == Mistake::kCutWithoutAWord) return true;
  return !(rdma_ && self_.knows_link_failed) &&
         Post({.kind = Message::kEnding, .cut = Pack(cut)});
}

bool Io::CutLanded() {
  return WritesLanded() && !(rdma_ && self_.knows_link_failed);
}

// kSwitched only makes the peer advance, which it may do at any time here.
void Io::Tell(Notice::Type type) {
  if (type == Notice::Type::kLeased) Notify({.kind = Message::kLeased});
  if (type == Notice::Type::kMaySwitch) Notify({.kind = Message::kMaySwitch});
  if (type == Notice::Type::kRelease) Notify({.kind = Message::kRelease});
}

bool Io::Announce(const Ending& ending, Reason /*reason*/) {
  if (self_.lease == End::Lease::kTail) return true;
  const Message message{.kind = Message::kEnding,
                        .start = Pack(ending.start),
                        .resend_from = Pack(ending.resend_from),
                        .end = Pack(ending.end),
                        .request = Pack(ending.request),
                        .resent = ending.resent};
  Notify(message);
  if (!rdma_)
    return Post({.request = message.request, .resent = message.resent});
  self_.refused = message;
  return RepeatRefused();
}

bool Io::RepeatRefused() {
  if (self_.refused.kind != Message::kNone && !self_.knows_link_failed &&
      !Post(self_.refused)) {
    return false;
  }
  self_.refused = {};
  return true;
}

bool Io::WritesLanded() {
  return RepeatRefused() && self_.posts.empty() && !self_.posts_lost;
}

void Io::Reset(Reason /*reason*/) {
  if (!attached() || mistake_ == Mistake::kNeverReset) return;
  did_reset_ = true;
  tcp_.Abort();
}

}  // namespace smcsock::model
