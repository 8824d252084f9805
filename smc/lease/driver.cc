#include "smc/lease/driver.h"

#include <utility>

#include "base/check.h"

namespace smcsock {
namespace {

using Rx = Handover::Rx;
using Step = Handover::Step;
using Tx = Handover::Tx;
using When = LeaseIo::Prepared::When;

// These concern both ends. The peer's other reasons are its own.
bool IsShared(Reason reason) {
  return reason == Reason::kResizing || reason == Reason::kShutdown ||
         reason == Reason::kLinkFailed || reason == Reason::kIdle ||
         reason == Reason::kRingFull || reason == Reason::kPaused;
}

}  // namespace

LeaseDriver LeaseDriver::OfTail(Reason reason) {
  LeaseDriver driver;
  driver.handover_ = Handover::OfTail();
  driver.reason_ = reason;
  return driver;
}

void LeaseDriver::Want(Need need, Reason reason) {
  if (reason_ == Reason::kNone) reason_ = reason;
  handover_.Want(need);
}

void LeaseDriver::OnNotice(const Notice& notice) {
  peer_leased_ = true;
  if (notice.type == Notice::Type::kMaySwitch) handover_.OnSwitchAllowed();
  if (notice.type == Notice::Type::kRelease)
    OnPeerGone(Reason::kPeerHandedBack);
  if (notice.type != Notice::Type::kEnding) return;
  peer_requested_end_ |= notice.ending.request.has_value();
  Want(notice.ending.request ? Need::kEndLazily : Need::kNothing,
       Reason::kPeerHandedBack);
  // The ring may have shown the request before this notice said why.
  if (reason_ == Reason::kPeerHandedBack && IsShared(notice.reason)) {
    reason_ = notice.reason;
  }
}

// The peer may well be alive, and the link can carry what is left to say.
void LeaseDriver::OnChannelClosed(Reason reason) {
  channel_closed_ = true;
  Want(Need::kEndLazily, reason);
}

void LeaseDriver::OnPeerGone(Reason reason) {
  handover_.OnPeerGone();
  Want(Need::kEndLazily, reason);
}

void LeaseDriver::OnPeerFault() {
  reason_ = Reason::kPeerMisbehaved;
  handover_.OnPeerFault();
}

void LeaseDriver::OnWaived(StreamReader& reader) {
  Want(Need::kEndLazily, Reason::kShutdown);
  ending_.request = reader.RequestEnd();
  announced_ = false;
}

void LeaseDriver::Observe(Round& round) {
  const bool tcp_over = round.check_tcp && round.io.TcpIsOver();
  // Before the rings: a peer that closes makes its request before its FIN.
  const bool input_ended =
      round.check_tcp && round.reader.WriterHasEnded() &&
      round.io.tcp_input().Look(round.reader.ring().header->tcp_read).ended;
  const LeaseIo::Rings rings = round.io.LookAtRings();
  if (rings.broken) OnPeerFault();
  peer_requested_end_ |= rings.end_requested;
  peer_shut_down_ |= input_ended && !peer_requested_end_;
  // A mapped ring's header needs neither the link nor the channel.
  const bool cut_off =
      rings.link_failed && channel_closed_ && round.reader.ends_by_message();
  if (rings.peer_dead || cut_off) OnPeerGone(Reason::kPeerGone);
  if (rings.link_failed) Want(Need::kEndLazily, Reason::kLinkFailed);
  if (rings.end_requested) Want(Need::kEndLazily, Reason::kPeerHandedBack);
  if (tcp_over) Want(Need::kEndLazily, Reason::kShutdown);
  if (owes_announcement()) announced_ = false;
}

bool LeaseDriver::Step(Round& round) {
  const Handover before = handover_;
  round.step = ChooseForWriter(round);
  if (round.step == Step::kNone) round.step = ChooseForReader(round);
  if (round.step != Step::kNone) {
    if (Perform(round)) handover_.Did(round.step);
    return true;
  }
  // Looking may have turned up a new need.
  if (handover_ != before) return true;
  Announce(round.io);
  return false;
}

Step LeaseDriver::ChooseForWriter(Round& round) {
  Handover::WriterFacts facts{.resend_blocked = round.resend_blocked,
                              .may_cut = !round.cut_refused};
  if (handover_.tx() == Tx::kNotSwitched && handover_.switch_allowed() &&
      negotiating()) {
    const LeaseIo::Prepared prepared = round.io.PrepareToSend();
    if (prepared.when == When::kNever)
      Want(Need::kEndLazily, Reason::kShutdown);
    facts.may_switch = prepared.when == When::kNow;
    if (facts.may_switch) ending_.start = prepared.offset;
  }
  if (handover_.tx() == Tx::kResending) {
    facts.reader_has_all = round.resend_blocked && round.io.ReaderHasAll();
    facts.cut_landed = handover_.cut() && round.io.CutLanded();
  }
  return handover_.NextForWriter(facts);
}

Step LeaseDriver::ChooseForReader(Round& round) {
  Handover::ReaderFacts facts{.others_can_cope = round.others_can_cope};
  round.stream = {};
  if (handover_.rx() == Rx::kOpen) {
    const Handover before = handover_;
    LookAtStream(round);
    // What the look has set off may concern the writer, who goes first.
    if (handover_ != before) return Step::kNone;
    facts.stream = round.stream;
  } else if (handover_.rx() == Rx::kNotOffered) {
    facts.stream.complete = round.reader.WriterHasEnded();
    // A ring whose end must come by message is offered only to a peer that has
    // its lease. Any other could exit without a word, and that would reset.
    if (negotiating() && !facts.stream.complete &&
        (peer_leased_ || !round.reader.ends_by_message())) {
      const LeaseIo::Prepared prepared = round.io.PrepareToReceive();
      if (prepared.when == When::kNever) {
        Want(Need::kEndLazily, Reason::kShutdown);
      }
      facts.may_allow = prepared.when == When::kNow;
      if (facts.may_allow) round.reader.SetTcpOffset(prepared.offset);
    }
  }
  return handover_.NextForReader(facts);
}

void LeaseDriver::LookAtStream(Round& round) {
  const bool ending = handover_.need() >= Need::kEndLazily;
  if (ring_only_ && !round.check_tcp && !ending &&
      !round.reader.WriterHasEnded()) {
    return;
  }
  const StreamReader::Status& stream = round.stream = round.reader.Update();
  ring_only_ = stream.reached_ring && !stream.end_known &&
               !stream.unexplained && !ending;
  if (stream.broken) OnPeerFault();
  if (!stream.unexplained) return;
  if (round.reader.ends_by_message()) {
    // The peer may have closed. Until it says how much it has read, a re-send
    // could repeat bytes to its closed socket, which would answer with a reset.
    Want(Need::kNothing, Reason::kPeerHandedBack);
    handover_.OnEndSuspected();
  } else {
    Want(Need::kEndLazily,
         stream.tcp_ended ? Reason::kPeerGone : Reason::kForeignIo);
  }
}

bool LeaseDriver::Perform(Round& round) {
  LeaseIo& io = round.io;
  switch (round.step) {
    case Step::kSwitch:
      if (io.Switch(*ending_.start)) {
        io.Tell(Notice::Type::kSwitched);
        break;
      }
      ending_.start.reset();
      Want(Need::kEndLazily, Reason::kRingFull);
      return false;
    case Step::kEndWriting:
      EndWriting(round);
      break;
    case Step::kResend:
      return Resend(round);
    case Step::kCutResend:
      round.cut_refused = !io.Cut(*ending_.resend_from, resend_next_);
      return !round.cut_refused;
    case Step::kAllowSwitch:
      io.Tell(Notice::Type::kMaySwitch);
      break;
    case Step::kRequestEnd:
      ending_.request = round.reader.RequestEnd();
      announced_ = false;
      break;
    case Step::kSeal:
      round.reader.Seal();
      break;
    case Step::kMarkLost:
      round.reader.MarkLost();
      break;
    case Step::kFinishReading:
      if (round.stream.can_leave && reason_ != Reason::kPeerMisbehaved)
        return round.reader.Finish(round.stream.position);
      round.reader.FinishAnyway();
      break;
    case Step::kReset:
      io.Reset(reason_);
      round.reader.MarkReset();
      break;
    case Step::kStopReading:
    case Step::kGiveUpResend:
    case Step::kNone:
      break;
  }
  return true;
}

void LeaseDriver::EndWriting(Round& round) {
  LeaseIo& io = round.io;
  // Others' bytes on TCP cannot be put in order with a re-send. The reader can
  // do without one, since it keeps the ring.
  const bool can_resend = !ending_.start || io.PrepareToResend(*ending_.start);
  const auto [end, from] = io.EndWriting(can_resend);
  if (!from) OnPeerFault();
  resend_next_ = from.value_or(end);
  ending_.resend_from = resend_next_;
  ending_.end = end;
  announced_ = false;
  if (resend_next_ == end) return;
  if (!can_resend) {
    // The reader had let go of the ring when our last write landed in it.
    reason_ = Reason::kForeignIo;
    return handover_.OnFault();
  }
  // Its reader cannot place the re-sent bytes until it has heard this.
  const bool by_message = round.reader.ends_by_message();
  if (by_message) Announce(io);
  // A reset that follows a shutdown's FIN is no error for the reader.
  if (peer_shut_down_ ||
      (round.reader.WriterHasEnded() && !peer_requested_end_)) {
    return;
  }
  // On RDMA, only the reader's request shows that the bytes are unread.
  peer_may_have_closed_ = (!by_message || peer_requested_end_ ||
                           handover_.peer_gone() || channel_closed_) &&
                          !io.TcpIsOver();
}

bool LeaseDriver::Resend(Round& round) {
  SMCSOCK_DCHECK(resend_next_ <= *ending_.end);
  if (resend_next_ < *ending_.end) {
    const size_t count = round.io.Resend(resend_next_);
    resend_next_ += count;
    round.resend_blocked = true;
    // TCP resets a connection that is closed with bytes unread. The peer's
    // kernel knew of none, and has sent a FIN. Only its answer to the re-send
    // tells that from a shutdown. The FIN may cross the re-send, so we look for
    // it afterwards.
    if (std::exchange(peer_may_have_closed_, false) &&
        round.io.tcp_input().Look(round.reader.ring().header->tcp_read).ended &&
        round.io.ResendIsRefused()) {
      round.io.ResetAtEnd();
    }
  }
  if (resend_next_ < *ending_.end) return false;
  ending_.resent = true;
  announced_ = false;
  return true;
}

void LeaseDriver::Announce(LeaseIo& io) {
  if (announced_) return;
  announced_ = true;
  link_refused_ = !io.Announce(ending_, reason_);
}

}  // namespace smcsock
