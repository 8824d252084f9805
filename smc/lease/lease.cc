#include "smc/lease/lease.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/check.h"
#include "base/sys.h"
#include "smc/state/publisher.h"
#include "smc/tcp/ownership.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using Rx = Handover::Rx;
using Tx = Handover::Tx;

// Honest ends need a dozen. A peer that keeps changing the header needs more.
constexpr int kMostSteps = 64;
constexpr size_t kRingsThatPay = 8;

void CountReset(LeaseDriver& driver, const StreamReader::Status& stream) {
  const Handover& handover = driver.handover();
  const bool fault = driver.reason() == Reason::kPeerMisbehaved;
  // TCP, too, resets a connection that is closed with bytes unread.
  if (handover.need() == Handover::Need::kDiscard && !fault) return;
  state::CountReset(/*peer_died=*/handover.peer_gone() && !stream.resent &&
                    !fault);
}

}  // namespace

Lease::Lease(LeaseSite site, Terms terms, std::shared_ptr<Transport> transport)
    : transport_(std::move(transport)),
      site_(site),
      record_(terms.mode, terms.group_id, transport_->link_number()),
      events_(transport_->events()),
      id_(terms.id),
      largest_size_(terms.largest_size),
      reader_(transport_->rx(), transport_->ends_by_message(), site.tcp),
      io_(site, transport_.get(), std::move(terms.channel), IsInline(id_)) {
  transport_->Listen(*this);
}

Lease::Lease(LeaseSite site, Tail tail, EventSource events, Reason reason)
    : ticking_(true),
      site_(site),
      record_(tail.mode, 0, 0),
      events_(std::move(events)),
      tail_(std::move(tail)),
      reader_(tail_.ring(), tail_.ends_by_message, site.tcp),
      io_(site, nullptr, {}, false),
      driver_(LeaseDriver::OfTail(reason)) {}

// An idle fork child may keep its view for ever, but not the pages under it.
Lease::~Lease() {
  if (tail_.memory) tail_.FreePagesIfSpent();
}

void Lease::Begin(Reason refusal) {
  if (refusal != Reason::kNone) {
    driver_.Want(Need::kEndLazily, refusal);
  } else {
    io_.Attach();
    has_blind_holders_ = site_.tcp.shared();
    if (!tail_only() && transport_->ends_by_message()) {
      io_.Tell(Notice::Type::kLeased);
    }
  }
  Advance();
  MarkActive();
}

void Lease::OnNews(uint32_t news) {
  if (!io_.attached()) return;
  if ((news & kNewState) != 0) [[unlikely]] {
    if (!alert_.exchange(true)) mailbox::Schedule(id_, true);
    transport_->WakeSleepers();
  }
  site_.watchers.Notify(news);
}

bool Lease::Grow(size_t wanted, size_t remaining) {
  const RingView& ring = transport_->tx();
  const size_t size =
      std::bit_floor(std::min({wanted, largest_size_, ring.capacity,
                               tcp::ResendCapacityNow(site_.tcp.fd())}));
  if (size <= ring.size) return false;
  transport_->Grow(size, remaining);
  state::Set(site_.record.get()->sent.ring_size, size);
  return true;
}

void Lease::PlanPush() {
  push_at_ = Now() + timing::kCork;
  // A slow tick would be too late.
  if (!std::exchange(has_held_back_, true)) StartTicking();
}

void Lease::Push() {
  if (held_back_ == 0 || tx_path_ != Path::kRing) return;
  push_at_ = 0;  // If the link has no room, the next tick tries again.
  if (transport_->Push()) held_back_ = 0;
}

void Lease::StartTicking() {
  ticking_ = true;
  mailbox::Schedule(id_, false);
}

uint32_t Lease::MixedReadiness() {
  ExpectTcpEvents();
  const Path rx = rx_path_;
  const bool merged = rx != Path::kKernel && !ReadsRingOnly();
  uint32_t events =
      sys::PollNow(site_.tcp.fd(), kReadable | kWritable | POLLPRI | POLLRDHUP);
  if (merged || (rx == Path::kRing && (events & ~kWritable) != 0)) {
    const StreamReader::Status stream = reader_.Inspect();
    // An end of stream that may yet turn out to be a reset does not show.
    if (stream.tcp_ended && stream.awaits_link && (events & POLLERR) == 0 &&
        !stream.lost) {
      events &= ~(POLLRDHUP | POLLHUP);
    }
    if (!stream.complete && (events & (POLLRDHUP | kAlwaysReported)) == 0) {
      events &= ~kReadable;
    }
    if (stream.readable() >= site_.tcp.low_water() || stream.broken)
      events |= kReadable;
  } else if (rx == Path::kRing &&
             transport_->Available() >= site_.tcp.low_water()) {
    events |= kReadable;
  }
  const Path tx = tx_path_;
  if (tx != Path::kKernel && (events & kAlwaysReported) == 0) {
    events &= ~kWritable;
    if (tx == Path::kRing && Writable()) events |= kWritable;
  }
  return events;
}

bool Lease::MixedCanRead() {
  if (rx_path_ == Path::kKernel) return true;
  if (ReadsRingOnly()) {
    return transport_->Available() != 0 ||
           sys::PollNow(site_.tcp.fd(), POLLIN) != 0;
  }
  const StreamReader::Status stream = reader_.Inspect();
  return stream.readable() + stream.queued_duplicates != 0 || stream.complete ||
         stream.reset_due || stream.broken;
}

size_t Lease::CountUnread() {
  events_.Poll();
  return steady() ? transport_->Available() : reader_.Inspect().readable();
}

bool Lease::ConsumeMerged(uint64_t position, size_t size) {
  if (!reader_.Consume(position, size)) return false;
  if (!tail_only()) {
    transport_->Resynchronise();
    // The writer may be waiting for this room.
    if (transport_->active() && !reader_.WriterHasEnded()) {
      transport_->ReportConsumed();
    }
  }
  site_.unseen_waiter.OnRead();
  CountRead(size);
  return true;
}

void Lease::ConsumeFromTcp(uint64_t offset, size_t size) {
  reader_.SetTcpOffset(offset + size);
  state::Bump(site_.record.get()->received.traffic.tcp_bytes, size);
  MarkActive();
}

void Lease::OnNotice(const Notice& notice) {
  if (notice.type == Notice::Type::kEnding) {
    transport_->OnAnnounced(notice.ending);
  } else if (notice.type == Notice::Type::kRelease &&
             !transport_->rx().header->start.Load() &&
             !reader_.WriterHasEnded()) {
    // The peer has withdrawn before its lease began.
    transport_->OnAnnounced({.resend_from = 0, .end = 0, .resent = true});
  }
  driver_.OnNotice(notice);
}

void Lease::WaiveResend() {
  if (driver_.handover().rx() != Rx::kOpen) return;
  events_.PollLocking();
  reader_.Waive();
  driver_.OnWaived(reader_);
}

void Lease::Advance(bool check_tcp) {
  if (finished()) return;
  // News that comes after this asks for another round.
  events_.Poll();
  alert_.exchange(false);
  LeaseDriver::Round round{
      .io = io_,
      .reader = reader_,
      .check_tcp = check_tcp,
      .others_can_cope = !has_blind_holders_ &&
                         !(process_ending_ && reader_.ends_by_message())};
  driver_.Observe(round);
  io_.ReadNoticesInRing(
      [this](const Notice& notice) { driver_.OnNotice(notice); });
  bool changed = false;
  StreamReader::Status stream;
  for (int steps = 1; driver_.Step(round); ++steps) {
    changed |= round.step != Handover::Step::kNone;
    // Relatives depend on our last look at a ring that we leave to them.
    if (round.step == Handover::Step::kStopReading) stream = round.stream;
    if (round.step == Handover::Step::kReset && io_.attached()) {
      CountReset(driver_, round.stream);
    }
    if (steps == kMostSteps) driver_.OnPeerFault();
  }
  const Handover& handover = driver_.handover();
  if (handover.rx() == Rx::kOpen) stream = round.stream;
  awaits_writer_ = stream.awaits_link && !stream.lost &&
                   (stream.unexplained || stream.end_known);

  if (io_.attached()) {
    if (!tail_only() && handover.rx() == Rx::kOpen) transport_->Resynchronise();
    ShareWithRelatives(stream);
    changed |= UpdatePaths();
  }
  if (handover.done()) finished_.store(true, std::memory_order_release);
  if (changed || (check_tcp && !steady())) {
    epoch_.fetch_add(1);
    if (!tail_only()) transport_->WakeSleepers();
    if (io_.attached()) site_.watchers.Notify(kNewState);
  }
  io_.FlushEnding(/*needs_peer=*/!finished());
  if (finished()) {
    io_.Detach();
  } else if (handover.need() != Need::kNothing) {
    (void)tcp_watch_.Keep();  // Or the next tick tries again.
  } else if (tcp_watch_.on_demand()) {
    tcp_watch_.Rest([this] { return steady(); });
  }
  // The progress thread has rings to release, and perhaps a notice to flush.
  if (!tail_only() && (changed || awaits_writer_)) {
    mailbox::Schedule(id_, changed);
  }
}

void Lease::ShareWithRelatives(const StreamReader::Status& stream) {
  const Handover& handover = driver_.handover();
  const bool by_message = reader_.ends_by_message();
  const bool reading = handover.rx() != Rx::kNotOffered && !reader_.finished();
  // If the writer dies before it re-sends, a holder that cannot see the ring
  // would take the FIN for the end.
  const bool closing =
      handover.rx() == Rx::kDone && handover.need() == Need::kClose;
  const bool abandons_bytes =
      stream.ring_unread && (tail_.is_copy || (closing && has_blind_holders_));
  if (tail_.memory && reader_.finished()) io_.ForgetReceivingNote();
  io_.SetHazards({.sending = handover.tx() == Tx::kResending ||
                             (handover.tx() == Tx::kRing && by_message),
                  .receiving = reading && !stream.can_leave &&
                               (by_message || stream.duplicates != 0 ||
                                stream.can_never_leave || abandons_bytes)});
  if (tail_only() || handover.tx() != Tx::kDone ||
      handover.need() < Need::kEndLazily) {
    return;
  }
  site_.tcp.keep_alive().Stop(site_.tcp.fd());
  if (shared_tail_ && !handover.done() &&
      !std::exchange(shared_writes_, true)) {
    ownership::ShareWrites(site_.tcp.fd());
  }
}

bool Lease::UpdatePaths() {
  const Handover& handover = driver_.handover();
  const Path tx = handover.tx() == Tx::kRing        ? Path::kRing
                  : handover.tx() == Tx::kResending ? Path::kPaused
                                                    : Path::kKernel;
  const Path rx = handover.rx() != Rx::kOpen  ? Path::kKernel
                  : driver_.reads_ring_only() ? Path::kRing
                                              : Path::kMerged;
  if (tx == Path::kKernel) site_.send_gate.Open();
  // If the ring may still be needed, the socket decides.
  if (rx == Path::kKernel &&
      (handover.rx() == Rx::kNotOffered || reader_.finished())) {
    site_.receive_gate.Open();
  }
  SMCSOCK_DCHECK(tx == Path::kKernel || site_.send_gate.closed());
  SMCSOCK_DCHECK(rx == Path::kKernel || site_.receive_gate.closed());
  tx_ended_ = handover.tx() > Tx::kRing;
  if (tx == tx_path_ && rx == rx_path_) return false;
  if (rx_path_ == Path::kRing && rx != Path::kRing && !tail_only()) {
    const RingHeader& header = *transport_->rx().header;
    const uint64_t consumed = transport_->consumed();
    site_.unseen_waiter.OnRingEnded(
        consumed, header.produced, header.resend_from.Load().value_or(consumed),
        Now());
  }
  tx_path_ = tx;
  rx_path_ = rx;
  steady_ = tx == Path::kRing && rx == Path::kRing;
  if (!tail_only()) {
    record_.Publish(*site_.record,
                    tx == Path::kRing ? transport_->tx().size : 0,
                    rx == Path::kRing ? transport_->rx().size : 0, reason());
  }
  return true;
}

void Lease::ShareTail() {
  if (!tail_.memory && driver_.handover().rx() != Rx::kDone) {
    const RingView ring = reader_.ring();
    tail_ = {Mapping::Inheritable(ring.header,
                                  linkgroup::kRingHeaderSize + ring.capacity),
             reader_.ends_by_message(), record_.mode(),
             transport_->first_rx_size()};
  }
  shared_tail_ = static_cast<bool>(tail_.memory);
  if (shared_tail_ && !tail_only()) transport_->ShareCursor();
  has_blind_holders_ |= !shared_tail_;
  // The socket may only now have become shared.
  io_.SetHazards(io_.hazards());
}

bool Lease::MoveTailTo(PrivateFd& file) {
  Handover& handover = driver_.handover();
  if (reader_.ends_by_message() || tail_.memory ||
      handover.need() != Need::kEndLazily || handover.tx() != Tx::kDone ||
      handover.rx() != Rx::kOpen) {
    return false;
  }
  std::optional<Tail> copy = Tail::CopyOf(reader_.ring(), file);
  if (!copy) return false;
  tail_ = std::move(*copy);
  handover.OnDetach();
  return true;
}

std::optional<Tail> Lease::TakeTail() {
  if (!tail_.memory || tail_.ring().header->finished()) {
    return std::nullopt;
  }
  return std::move(tail_);
}

void Lease::LeaveLink(bool force) {
  if (tail_only()) return;
  Handover& handover = driver_.handover();
  if (force) {
    handover.OnPeerGone();
    handover.OnResendDeadline();
  }
  if (handover.rx() != Rx::kOpen) return;
  events_.PollLocking();
  if (!force && reader_.ends_by_message() && !reader_.WriterHasEnded()) return;
  // Most leases finish without a tail.
  Advance();
  if (finished()) return;
  ShareTail();
  if (shared_tail_) return handover.OnDetach();
  driver_.Want(Need::kEndNow, Reason::kNoMemory);
  if (force) handover.OnDeadline();
}

bool Lease::PaidForItself() const {
  return transport_->produced() >= kRingsThatPay * transport_->tx().size ||
         transport_->consumed() >= kRingsThatPay * transport_->rx().size;
}

int Lease::CountMessages() const {
  // These are for beginning and ending.
  constexpr int kIdleCdcs = 4;
  return std::max(transport_->cdcs_sent() - kIdleCdcs, 0);
}

uint64_t Lease::Worth(size_t bytes_per_call) const {
  return 2 * static_cast<uint64_t>(CountMessages()) +
         (transport_->produced() + transport_->consumed()) / bytes_per_call;
}

Reason Lease::reason() const {
  return driver_.reason() != Reason::kNone ? driver_.reason()
                                           : Reason::kPeerHandedBack;
}

}  // namespace smcsock
