#include "smc/lease/handover.h"

#include <algorithm>

namespace smcsock {

void Handover::Want(Need need) { need_ = std::max(need_, need); }

void Handover::OnShortResend() {
  if (rx_ != Rx::kCut) return;
  rx_ = Rx::kOpen;
  final_ = true;
}

void Handover::OnReaderCut(uint64_t consumed) {
  Want(Need::kEndLazily);
  if (reader_cut_ || tx_ > Tx::kAsking) return;
  reader_cut_ = true;
  cut_ = consumed;
}

void Handover::OnWriterCut() {
  if (rx_ == Rx::kOpen && !final_) rx_ = Rx::kCut;
}

void Handover::OnFinal() {
  // A cut that crossed it is void: the writer will not re-send.
  if (rx_ == Rx::kCut) rx_ = Rx::kOpen;
  final_ = true;
}

Handover::Step Handover::Next(const Facts& facts) const {
  if (fault_ && !done()) return Step::kReset;
  // Our own bytes go first: a reset for unread ones would strand them.
  const Step step = NextTx(facts);
  return step != Step::kNone ? step : NextRx(facts);
}

Handover::Step Handover::NextTx(const Facts& facts) const {
  const bool stop = need_ != Need::kNothing || gone_;
  switch (tx_) {
    case Tx::kTcp:
      if (stop) return mapped_ ? Step::kCutTx : Step::kTellResent;
      return granted_ && facts.may_switch ? Step::kSwitch : Step::kNone;
    case Tx::kRing:
    case Tx::kAsking:
      if (!stop) return Step::kNone;
      if (mapped_) return Step::kCutTx;
      if (reader_cut_) return Step::kResend;
      if (facts.acknowledged == facts.produced) return Step::kTellFinal;
      if (gone_) return Step::kReset;
      if (tx_ == Tx::kRing) return Step::kAsk;
      if (impatient_ && facts.writes_landed) return Step::kTellFinal;
      return deadline_ ? Step::kReset : Step::kNone;
    case Tx::kResending:
      // A re-send to a reader that died without cutting would end in a false
      // end of stream.
      return gone_ && !reader_cut_ && cut_ < facts.produced ? Step::kReset
                                                            : Step::kResend;
    case Tx::kResent:
      return Step::kTellResent;
    case Tx::kDone:
      break;
  }
  return Step::kNone;
}

Handover::Step Handover::NextRx(const Facts& facts) const {
  const bool urgent = need_ >= Need::kEndNow;
  switch (rx_) {
    case Rx::kTcp:
      if (need_ >= Need::kEndLazily || gone_ || resent_) return Step::kFinishRx;
      return facts.may_grant ? Step::kGrant : Step::kNone;
    case Rx::kOpen:
      if (resent_ && !final_) return Step::kFinishRx;
      if (final_ || (gone_ && mapped_)) {
        if (!facts.unread) return Step::kFinishRx;
        return urgent ? Step::kReset : Step::kNone;
      }
      // The writer may have accepted bytes that never reached us.
      if (gone_) return urgent || !facts.unread ? Step::kReset : Step::kNone;
      return urgent || asked_ || (tcp_input_ && !facts.unread) ? Step::kCutRx
                                                               : Step::kNone;
    case Rx::kCut:
      if (resent_ || (mapped_ && !facts.unread)) return Step::kFinishRx;
      if (need_ == Need::kDiscard) {
        // As on TCP, closing with unread bytes resets.
        if (tx_ != Tx::kDone) return Step::kNone;
        return facts.unread ? Step::kReset : Step::kFinishRx;
      }
      if (!mapped_) return gone_ || deadline_ ? Step::kReset : Step::kNone;
      if (gone_ && urgent) return Step::kReset;
      // A stopped writer re-sends when it continues.
      return deadline_ ? Step::kFinishRx : Step::kNone;
    case Rx::kDone:
      break;
  }
  return Step::kNone;
}

void Handover::Did(Step step, const Facts& facts) {
  switch (step) {
    case Step::kGrant:
      rx_ = Rx::kOpen;
      break;
    case Step::kSwitch:
      tx_ = Tx::kRing;
      break;
    case Step::kAsk:
      tx_ = Tx::kAsking;
      break;
    case Step::kResend:
      tx_ = Tx::kResent;
      break;
    case Step::kTellResent:
    case Step::kTellFinal:
      tx_ = Tx::kDone;
      break;
    case Step::kCutRx:
      rx_ = Rx::kCut;
      Want(Need::kEndLazily);
      break;
    case Step::kFinishRx:
      rx_ = Rx::kDone;
      break;
    case Step::kReset:
      tx_ = Tx::kDone;
      // As on TCP, what a dead peer had sent is still read before the error.
      // The reset empties TCP's queue, so that holds only past those bytes.
      if (fault_ || need_ >= Need::kEndNow || rx_ != Rx::kOpen ||
          !facts.in_ring || !facts.unread || !gone_) {
        rx_ = Rx::kDone;
      } else {
        final_ = true;
      }
      break;
    case Step::kNone:
    case Step::kCutTx:
      break;
  }
}

void Handover::DidCutTx(uint64_t consumed, bool by_reader) {
  tx_ = Tx::kResending;
  cut_ = consumed;
  reader_cut_ = by_reader;
}

}  // namespace smcsock
