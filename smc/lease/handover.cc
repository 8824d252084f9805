#include "smc/lease/handover.h"

#include <algorithm>

namespace smcsock {

Handover Handover::OfTail() {
  Handover handover;
  handover.tx_ = Tx::kDone;
  handover.rx_ = Rx::kOpen;
  handover.need_ = Need::kEndLazily;
  return handover;
}

void Handover::Want(Need need) {
  need_ = std::max(need_, need);
  // After kClose, another process may go on writing.
  last_byte_written_ |= need == Need::kStopSending || need == Need::kDiscard;
}

Handover::Step Handover::NextForWriter(const WriterFacts& facts) const {
  if (fault_ && !reset_) return Step::kReset;
  const bool stop = need_ != Need::kNothing;
  switch (tx_) {
    case Tx::kNotSwitched:
      if (stop) return Step::kEndWriting;
      return facts.may_switch ? Step::kSwitch : Step::kNone;
    case Tx::kRing:
      return stop ? Step::kEndWriting : Step::kNone;
    case Tx::kResending:
      return NextWhileResending(facts);
    case Tx::kDone:
      break;
  }
  return Step::kNone;
}

Handover::Step Handover::NextWhileResending(const WriterFacts& facts) const {
  if (cut_) {
    if (facts.cut_landed || reset_) return Step::kGiveUpResend;
  } else if (!facts.resend_blocked) {
    return Step::kResend;
  } else if (facts.reader_has_all) {
    // No later byte will follow, so the ring's copy is enough.
    if (last_byte_written_) return Step::kGiveUpResend;
    // Another holder's may, and the reader must know where they begin.
    if (facts.may_cut && (need_ == Need::kClose || resend_deadline_))
      return Step::kCutResend;
  }
  return resend_deadline_ && !reset_ ? Step::kReset : Step::kNone;
}

Handover::Step Handover::NextForReader(const ReaderFacts& facts) const {
  const StreamReader::Status& stream = facts.stream;
  if ((need_ >= Need::kEndLazily || end_suspected_) && !requested_) {
    return Step::kRequestEnd;
  }
  if (rx_ == Rx::kDone) return Step::kNone;
  if (stream.complete || peer_fault_) return Step::kFinishReading;
  if (rx_ == Rx::kNotOffered) {
    if (requested_) return Step::kFinishReading;
    return facts.may_allow ? Step::kAllowSwitch : Step::kNone;
  }
  if (stream.reset_due) return reset_ ? Step::kFinishReading : Step::kReset;
  if (stream.awaits_link && gone_ && !stream.lost) return Step::kMarkLost;
  if (stream.can_seal && requested_) return Step::kSeal;
  return NextToLetGo(facts);
}

// For the needs that cannot wait until the ring has been read.
Handover::Step Handover::NextToLetGo(const ReaderFacts& facts) const {
  const StreamReader::Status& stream = facts.stream;
  if (need_ == Need::kEndNow) {
    if (stream.can_leave || reset_) return Step::kFinishReading;
    const bool in_vain = stream.can_never_leave || (gone_ && !stream.resent);
    return in_vain || deadline_ ? Step::kReset : Step::kNone;
  }
  if (tx_ != Tx::kDone) return Step::kNone;
  if (need_ == Need::kDiscard) {
    if (reset_) return Step::kFinishReading;
    // As on TCP, closing with unread bytes resets.
    if (stream.ring_unread) return Step::kReset;
    // So would a duplicate that arrives after the close.
    return stream.duplicates == 0 || deadline_ ? Step::kFinishReading
                                               : Step::kNone;
  }
  const bool may_stop =
      need_ == Need::kClose
          ? stream.can_leave || facts.others_can_cope || deadline_
          : detaching_;
  return may_stop ? Step::kStopReading : Step::kNone;
}

void Handover::Did(Step step) {
  switch (step) {
    case Step::kSwitch:
      tx_ = Tx::kRing;
      break;
    case Step::kEndWriting:
      tx_ = Tx::kResending;
      break;
    case Step::kCutResend:
      cut_ = true;
      resend_deadline_ = false;  // The word needs a moment to land.
      break;
    case Step::kResend:
    case Step::kGiveUpResend:
      tx_ = Tx::kDone;
      break;
    case Step::kAllowSwitch:
      rx_ = Rx::kOpen;
      break;
    case Step::kRequestEnd:
      requested_ = true;
      break;
    case Step::kFinishReading:
    case Step::kStopReading:
      rx_ = Rx::kDone;
      break;
    case Step::kReset:
      reset_ = true;
      Want(Need::kEndLazily);
      break;
    case Step::kSeal:
    case Step::kMarkLost:
    case Step::kNone:
      break;
  }
}

}  // namespace smcsock
