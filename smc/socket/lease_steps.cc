// A lease's changes of state: feeding Handover, and carrying out its steps.

#include <cerrno>
#include <utility>

#include "base/log.h"
#include "base/sys.h"
#include "smc/socket/lease.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

using Rx = Handover::Rx;
using Tx = Handover::Tx;

// How long a reader has to answer a request to cut, if a call waits for that.
// Otherwise it has time for a lost segment, since bytes that are left in the
// ring cannot be handed back.
constexpr Nanos kPatience = 100 * kMillisecond;
constexpr Nanos kLongPatience = 500 * kMillisecond;
// How long a hand-back waits for the peer. With mapped rings nothing is lost by
// giving up; without, the connection is reset.
constexpr Nanos kMappedDeadline = 200 * kMillisecond;
constexpr Nanos kUnmappedDeadline = 5 * kSecond;
constexpr Nanos kStall = 100 * kMillisecond;
constexpr Nanos kLongestTurn = kSecond;
// For the first direction to switch.
constexpr Nanos kSwitchTimeout = kSecond;
constexpr size_t kLeastWindow = 4096;

}  // namespace

Reason Lease::Begin(ownership::OwnerId owner, size_t largest_size) {
  largest_size_ = largest_size;
  began_ = last_active_ = Now();
  const Reason refusal = terms_.socket.valid()
                             ? socket().Attach(shared_from_this(), owner)
                             : Reason::kShutdown;
  attached_ = refusal == Reason::kNone;
  if (!attached_) End(Need::kEndLazily, refusal);
  if (attached_ && !mapped()) Tell(Notice::Type::kLeased);
  Advance();
  MarkActive();
  return refusal;
}

void Lease::End(Need need, Reason reason) {
  if (need <= handover_.need()) return;
  if (reason_ == Reason::kNone) reason_ = reason;
  const bool told_half = handover_.need() < Need::kEndLazily &&
                         need >= Need::kEndLazily &&
                         handover_.tx() == Tx::kDone;
  handover_.Want(need);
  // Our last word said that the peer's direction could carry on.
  if (told_half && handover_.rx() != Rx::kDone) Tell(Notice::Type::kAsk);
}

void Lease::Want(Need need, Reason reason) {
  End(need, reason);
  Advance();
}

bool Lease::Pursue(Need need, Nanos waited) {
  if (waited > (mapped() ? kMappedDeadline : kUnmappedDeadline)) {
    handover_.OnDeadline();
  }
  if (handover_.tx() == Tx::kAsking && waited > kPatience) {
    handover_.OnPatienceOver();
  }
  Advance();
  return need >= Need::kEndNow ? handover_.done() : handover_.tx() == Tx::kDone;
}

void Lease::OnTcpEnd() {
  if (!attached_) return;
  const std::optional<uint64_t> start = StartOffset();
  if (start && tcp_read_ < *start) {
    handover_.OnFault();  // Somebody else has read the bytes that we await.
  } else if (start && handover_.rx() == Rx::kCut && mapped()) {
    in_ring_ = true;
    resend_awaited_ = false;
    handover_.OnShortResend();
  }
  Advance(true);
}

void Lease::OnNotice(const Notice& notice) {
  using enum Notice::Type;
  peer_leased_ = true;
  switch (notice.type) {
    case kLeased:
      return Advance();
    case kGrant:
      handover_.OnGrant();
      break;
    case kAsk:
      handover_.OnAsk();
      break;
    case kCut:
      // With mapped rings the word in the header is what counts.
      if (!mapped() && !Plausible(notice.position)) handover_.OnFault();
      if (!mapped()) handover_.OnReaderCut(notice.position);
      break;
    case kResent:
      handover_.OnResent();
      break;
    case kFinal:
      link().PollLocking();
      if (handover_.rx() == Rx::kDone) break;
      if (mapped() || !SetFinal(notice.position)) handover_.OnFault();
      handover_.OnFinal();
      break;
    default:
      break;
  }
  if (notice.type >= kAsk && reason_ == Reason::kNone) {
    // These concern both ends; the peer's other reasons are its own.
    const bool telling = notice.reason == Reason::kResizing ||
                         notice.reason == Reason::kShutdown ||
                         notice.reason == Reason::kLinkFailed;
    reason_ = telling ? notice.reason : Reason::kPeerHandedBack;
  }
  if (notice.whole) End(Need::kEndLazily, reason_);
  Advance();
}

void Lease::OnPeerGone(Reason reason) {
  // What it managed to send comes first.
  link().PollLocking();
  if (reason_ == Reason::kNone) reason_ = reason;
  handover_.OnPeerGone();
  Advance();
}

void Lease::OnPeerFault() {
  reason_ = Reason::kPeerMisbehaved;
  handover_.OnFault();
  Advance();
}

void Lease::Evict(Reason reason, Nanos now) {
  if (evicted_at_ == 0) evicted_at_ = now;
  Want(Need::kEndNow, reason);
}

void Lease::Observe(bool check_tcp) {
  // TCP before the headers: a live peer cuts before its socket ends.
  const uint32_t tcp = check_tcp && attached_
                           ? sys::PollNow(socket().fd(), POLLIN | POLLRDHUP)
                           : 0;
  link().PollLocking();
  alert_ = false;
  const bool ended = (tcp & (POLLRDHUP | kAlwaysReported)) != 0;
  const bool reading = handover_.rx() == Rx::kOpen && !handover_.draining();
  if (mapped()) {
    const bool cut = RxIsCut();
    if (ended && !cut && (reading || handover_.rx() == Rx::kTcp)) {
      if (reason_ == Reason::kNone) reason_ = Reason::kPeerGone;
      handover_.OnPeerGone();
    }
    if (cut) handover_.OnWriterCut();
    if (cut && WriterHasResent()) handover_.OnResent();
    if (cut || handover_.peer_gone() || tcp != 0) LoadProduced();
    if (ReaderHasCut()) handover_.Want(Need::kEndLazily);
  }
  if (const std::optional<uint64_t> start = StartOffset();
      start && handover_.rx() == Rx::kOpen && !in_ring_) {
    in_ring_ = tcp_read_ == *start;
    if (tcp_read_ > *start) {
      // A writer that left its ring unused may be back on TCP before the RDMA
      // write with the offset has landed.
      mapped() || Known() != 0 ? handover_.OnFault() : handover_.OnTcpInput();
    }
  }
  if (reading && (ended || (in_ring_ && (tcp & POLLIN) != 0))) {
    tcp_noisy_ = true;
    handover_.OnTcpInput();
  }
  if ((tcp & kAlwaysReported) != 0) End(Need::kEndLazily, Reason::kShutdown);
  if (link().failed()) End(Need::kEndLazily, Reason::kLinkFailed);
  // Bytes with no start can never be read, and would keep the lease for ever.
  if (broken() || (Known() != 0 && !StartOffset())) {
    reason_ = Reason::kPeerMisbehaved;
    handover_.OnFault();
  }
  if (handover_.tx() == Tx::kAsking && Now() - asked_at_ > kLongPatience) {
    handover_.OnPatienceOver();
  }
}

bool Lease::PrepareGrant() {
  // After a grant, a peer that leaves without a word may have left bytes in the
  // air, and that resets. It has a word to say only once it has its lease.
  if (!mapped() && !peer_leased_) return false;
  if (!socket().watchers().AdoptAll() || !socket().rx().gate.TryClose()) {
    return false;
  }
  const std::optional<uint64_t> offset = tcp::ReadOffset(socket().fd());
  if (!offset) End(Need::kEndLazily, Reason::kShutdown);
  tcp_read_ = offset.value_or(0);
  return offset.has_value();
}

bool Lease::PrepareSwitch() {
  const int fd = socket().fd();
  if (!link().active() || !socket().watchers().AdoptAll() ||
      !socket().tx().gate.TryClose()) {
    return false;
  }
  const std::optional<uint64_t> offset =
      tcp::WriteOffset(fd, socket().role() == Socket::Role::kOpener);
  if (!offset) End(Need::kEndLazily, Reason::kShutdown);
  tcp_start_ = offset.value_or(0);
  // The least ring may exceed a tiny buffer, which Resend would then enlarge.
  first_window_ = tcp::ResendCapacityNow(fd);
  if (tcp::Unacknowledged(fd) == 0) first_window_ = tx_size();
  return offset && first_window_ >= kLeastWindow;
}

Handover::Facts Lease::Gather() {
  const bool wanted =
      handover_.need() == Need::kNothing && !handover_.peer_gone();
  Handover::Facts facts;
  if (wanted && handover_.tx() == Tx::kTcp && handover_.granted()) {
    facts.may_switch = PrepareSwitch();
  }
  if (wanted && handover_.rx() == Rx::kTcp && !facts.may_switch) {
    facts.may_grant = PrepareGrant();
  }
  facts.writes_landed =
      handover_.tx() == Tx::kAsking && link().Completed(last_post());
  facts.produced = produced();
  facts.acknowledged = acknowledged();
  facts.unread = Known() != 0;
  facts.in_ring = in_ring_;
  return facts;
}

void Lease::Advance(bool check_tcp) {
  if (finished()) return;
  Observe(check_tcp);
  bool changed = false;
  for (;;) {
    const Handover::Facts facts = Gather();
    const Step step = handover_.Next(facts);
    if (step == Step::kNone) break;
    changed = true;
    if (Perform(step)) handover_.Did(step, facts);
  }
  if (attached_) changed |= UpdatePaths();
  if (handover_.done()) {
    if (reason_ == Reason::kNone) reason_ = Reason::kPeerHandedBack;
    if (attached_) socket().Detach(reason_);
    finished_.store(true, std::memory_order_release);
  }
  if (changed || (check_tcp && !steady())) Announce();
  if (finished()) attached_ = false;
  // A queued notice needs the progress thread too.
  if (changed) mailbox::Schedule(id(), true);
}

void Lease::Announce() {
  epoch_.fetch_add(1);
  if (mapped()) WakeSleepers();
  if (attached_) socket().watchers().Notify(kState);
}

bool Lease::Perform(Step step) {
  switch (step) {
    case Step::kGrant:
      Tell(Notice::Type::kGrant);
      break;
    case Step::kSwitch:
      if (!Start(tcp_start_, first_window_)) {
        End(Need::kEndLazily, Reason::kStalled);
        return false;
      }
      // No later write will flush the bytes that come before the ring's.
      tcp::Push(socket().fd());
      Tell(Notice::Type::kSwitched);
      break;
    case Step::kCutTx: {
      const Cut cut = CutTx();
      if (!Plausible(cut.consumed)) handover_.OnFault();
      handover_.DidCutTx(cut.consumed, cut.already);
      break;
    }
    case Step::kAsk:
      asked_at_ = Now();
      Tell(Notice::Type::kAsk);
      break;
    case Step::kResend:
      if (Resend()) break;
      handover_.OnFault();
      return false;
    case Step::kTellResent:
      if (mapped()) MarkResent();
      if (mapped() && link().active()) AnnounceChange();
      Tell(Notice::Type::kResent);
      break;
    case Step::kTellFinal:
      Tell(Notice::Type::kFinal, produced());
      break;
    case Step::kCutRx:
      if (mapped()) CutRx();
      if (mapped() && link().active()) AnnounceChange();
      // Without mapped rings, a writer's bytes on TCP may overtake its notice.
      if (reason_ == Reason::kNone) {
        reason_ = mapped() ? Reason::kForeignIo : Reason::kPeerHandedBack;
      }
      handover_.Want(Need::kEndLazily);
      Tell(Notice::Type::kCut, consumed());
      break;
    case Step::kReset:
      Reset();
      break;
    case Step::kFinishRx:
    case Step::kNone:
      break;
  }
  return true;
}

bool Lease::Resend() {
  const size_t size = produced() - handover_.cut();
  if (size == 0) return true;
  const int fd = socket().fd();
  const std::optional<uint64_t> offset =
      tcp::WriteOffset(fd, socket().role() == Socket::Role::kOpener);
  // Bytes that reached TCP unseen cannot be put in order with the ring's.
  if (sys::SocketInode(fd) != socket().inode() ||
      offset.value_or(tcp_start_) != tcp_start_) {
    reason_ = Reason::kForeignIo;
    return false;
  }
  const Bytes first = TxSpan(handover_.cut(), size);
  const int error = tcp::Resend(
      fd, first, TxSpan(handover_.cut() + first.size(), size - first.size()));
  // The reader may have been told already that these bytes are readable.
  tcp::Push(fd);
  if (error == ECONNRESET || error == ETIMEDOUT) {
    socket().KeepError(error);
    return true;
  }
  return error == 0;
}

void Lease::Reset() {
  if (!attached_ || sys::SocketInode(socket().fd()) != socket().inode()) return;
  SMCSOCK_LOG(kError, "fd %d is reset: %s", socket().fd(), ReasonText(reason_));
  state::Add(state::header().resets);
  if (!tcp::Reset(socket().fd())) socket().KeepError(ECONNRESET);
  tcp_noisy_ = true;
}

void Lease::Tell(Notice::Type type, uint64_t position) const {
  Notice{.type = type,
         .id = terms_.wire_id,
         .position = position,
         .whole = handover_.need() >= Need::kEndLazily,
         .reason = reason_}
      .SendTo(*terms_.outbox);
}

bool Lease::UpdatePaths() {
  const Path tx = handover_.tx() == Tx::kRing     ? Path::kRing
                  : handover_.tx() == Tx::kAsking ? Path::kPaused
                                                  : Path::kKernel;
  Path rx = Path::kKernel;
  if (handover_.rx() == Rx::kOpen) {
    rx = in_ring_ ? Path::kRing : Path::kCounted;
  } else if (handover_.rx() == Rx::kCut) {
    rx = mapped() ? Path::kCounted : Path::kPaused;
  }
  draining_ = handover_.draining();
  const bool steady = tx == Path::kRing && rx == Path::kRing && !tcp_noisy_ &&
                      !draining_ && !handover_.peer_gone();
  if (tx == Path::kKernel) socket().tx().gate.Open();
  if (rx == Path::kKernel) socket().rx().gate.Open();
  const bool changed = tx != tx_path_ || rx != rx_path_ || steady != steady_;
  tx_ended_ = handover_.tx() > Tx::kRing;
  tx_path_ = tx;
  rx_path_ = rx;
  steady_ = steady;
  if (changed) Publish();
  return changed;
}

void Lease::Publish() {
  state::Connection& record = socket().record();
  const bool sending = tx_path_ == Path::kRing;
  const bool receiving = rx_path_ == Path::kRing;
  const bool up = sending || receiving;
  const bool was_up = state::Get(record.mode) != state::Mode::kTcp;
  state::Set(record.sent.ring_size, sending ? tx_size() : 0);
  state::Set(record.received.ring_size, receiving ? rx_size() : 0);
  state::Set(record.sent.ring_used, 0);
  state::Set(record.received.ring_used, 0);
  state::Set(record.group_id, up ? terms_.group_id : 0);
  state::Set(record.link_number, up ? link().number() : 0);
  state::Set(record.mode, up ? terms_.mode : state::Mode::kTcp);
  state::Header& header = state::header();
  if (up && !std::exchange(counted_upgrade_, true)) {
    SMCSOCK_LOG(kInfo, "fd %d is upgraded, with rings of %zu and %zu KiB",
                socket().fd(), tx_size() >> 10, rx_size() >> 10);
    if (state::Get(record.upgrades) == 0)
      state::Add(header.connections_accelerated);
    state::Bump(record.upgrades);
    state::Add(header.upgrades);
  } else if (was_up && !up) {
    const Reason reason =
        reason_ == Reason::kNone ? Reason::kPeerHandedBack : reason_;
    if (!socket().pinned()) socket().SetReason(reason);
    state::Bump(record.hand_backs);
    state::Add(
        header.hand_backs[static_cast<size_t>(reason) % state::kMaxReasons]);
  }
}

bool Lease::Tick(Nanos now) {
  if (finished()) return false;
  if (evicted_at_ != 0) {
    Pursue(Need::kEndNow, now - evicted_at_);
    return true;
  }
  link().Poll();
  const bool switching =
      !counted_upgrade_ && handover_.need() == Need::kNothing;
  if (switching && now - began_ > kSwitchTimeout)
    End(Need::kEndLazily, Reason::kStalled);
  if (!mapped() && rx_path_ == Path::kRing && !draining_) ReportConsumed();
  if (tx_path_ == Path::kRing) CheckForStall(now);
  if (!steady() || handover_.need() != Need::kNothing) Advance();
  if (finished()) return false;

  state::Connection& record = socket().record();
  if (rx_path_ == Path::kRing) state::Set(record.received.ring_used, Known());
  const uint64_t activity = produced() + consumed();
  const bool active = std::exchange(last_activity_, activity) != activity;
  if (active) last_active_ = now;
  ticking_ =
      active || switching || tx_path_ == Path::kPaused ||
      (tx_path_ == Path::kRing && stuck_since_ != 0) ||
      (!mapped() && rx_path_ == Path::kRing && !draining_ && OwesReport());
  return ticking_;
}

// The reader may be one that we cannot see, or be waiting for its own write.
void Lease::CheckForStall(Nanos now) {
  const uint64_t consumed = mapped() ? PeerConsumed() : acknowledged();
  state::Set(socket().record().sent.ring_used,
             produced() - std::min(consumed, produced()));
  if (consumed == produced()) {
    stuck_since_ = 0;
    return;
  }
  // Before the ring's first byte, the reader makes its progress on TCP.
  const uint64_t progress =
      consumed != 0 ? consumed : ~uint64_t{tcp::Unacknowledged(socket().fd())};
  if (std::exchange(last_progress_, progress) != progress ||
      stuck_since_ == 0) {
    stuck_since_ = peer_heard_at_ = now;
    last_arrivals_ = link().Arrivals();
    return;
  }
  // A peer that is busy with the link's other connections will get to this one,
  // and handing back would only add to its work.
  const uint64_t arrivals = link().Arrivals();
  if (std::exchange(last_arrivals_, arrivals) != arrivals && Writable() &&
      now - stuck_since_ < kLongestTurn) {
    peer_heard_at_ = now;
  }
  if (now - peer_heard_at_ >= (mapped() ? kStall : 2 * kStall) &&
      !stall_timer_disabled) {
    End(Need::kEndLazily, Reason::kStalled);
  }
}

}  // namespace smcsock
