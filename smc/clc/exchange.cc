#include "smc/clc/exchange.h"

#include "base/check.h"

namespace smcsock {
namespace {

// Some of the peer's reasons are as true here. The others are its own affair.
Reason ReasonForDecline(Reason theirs) {
  switch (theirs) {
    case Reason::kNoAnswer:  // It has no such socket.
    case Reason::kPeerUid:
    case Reason::kLockedMemory:
    case Reason::kRingBudget:
    case Reason::kNegotiating:
    case Reason::kIpsec:
    case Reason::kTunnel:
    case Reason::kPaused:
      return theirs;
    default:
      return Reason::kPeerDeclined;
  }
}

}  // namespace

ClcExchange::Verdict ClcExchange::OnClc(const Clc& clc) {
  if (clc.type == Clc::Type::kProposal) return Verdict::kViolation;
  const bool decline = clc.type == Clc::Type::kDecline;
  if (decline && phase_ == Phase::kRevoked) phase_ = Phase::kDone;
  // The peer may have sent it before it learnt that we had finished.
  if (phase_ >= Phase::kDeclining) return Verdict::kStale;
  if (decline) {
    const bool revoked = is_client_ && !is_spare_ && phase_ >= Phase::kAnswered;
    const Reason reason = ReasonForDecline(clc.reason);
    revoked ? Fail(reason) : Abandon(reason);
    return Verdict::kTaken;
  }
  const bool accept = clc.type == Clc::Type::kAccept;
  if (phase_ != (accept ? Phase::kProposed : Phase::kAccepted) ||
      clc.ring_size > sizes_.wanted) {
    return Verdict::kViolation;
  }
  LimitRing(clc.ring_size);
  if (accept) first_contact_ = clc.first_contact;
  phase_ = accept ? Phase::kAnswered : Phase::kConfirmed;
  return Verdict::kTaken;
}

ClcExchange::Verdict ClcExchange::OnBind() {
  if (phase_ >= Phase::kDeclining) return Verdict::kStale;
  if (phase_ != Phase::kSpare) return Verdict::kViolation;
  phase_ = Phase::kBound;
  return Verdict::kTaken;
}

void ClcExchange::OnRelease() {
  if (negotiating()) return;
  expects_release_ = false;
  if (awaits_release()) phase_ = Phase::kDone;
}

void ClcExchange::OnChannelClosed(Reason reason) {
  negotiating() ? Abandon(reason) : OnRelease();
}

void ClcExchange::OnLeaseFinished() {
  if (phase_ == Phase::kLeased) phase_ = Phase::kEnding;
}

void ClcExchange::LimitRing(size_t size) {
  // Having got less than we wanted, we would ask for more in vain.
  if (size < sizes_.wanted) sizes_ = {.wanted = size, .largest = 0};
}

ClcExchange::Step ClcExchange::Next(const Facts& facts) {
  if (phase_ < Phase::kDeclining) {
    if (const Step step = Negotiate(facts); step != Step::kNone) return step;
  }
  switch (phase_) {
    case Phase::kDeclining:
      return Step::kDecline;
    case Phase::kRevoking:
      return Step::kRevoke;
    case Phase::kEnding:
      return facts.may_release ? Step::kRelease : Step::kNone;
    case Phase::kReleased:
    case Phase::kRevoked:
      return facts.may_write_off && facts.now - since_ >= kReleaseTime
                 ? Step::kWriteOff
                 : Step::kNone;
    default:
      return Step::kNone;
  }
}

ClcExchange::Step ClcExchange::Negotiate(const Facts& facts) {
  if (facts.links == Links::kLost) {
    Fail(Reason::kLinkFailed);
    return Step::kNone;
  }
  // Nobody waits for a spare, and the peer answers only when it passes.
  const bool late = !is_spare_ && facts.now - since_ >= kNegotiationTime;
  const Step last_step = is_spare_ ? Step::kKeepSpare : Step::kBeginLease;
  switch (phase_) {
    case Phase::kQueued:
      return LeaveQueue(facts, late);
    case Phase::kAnswered:
      return Step::kChooseLink;
    case Phase::kLinked:
      return Step::kTakeRings;
    case Phase::kAnnouncing:
      if (facts.ring_confirmed) {
        return is_client_ ? last_step : Step::kAccept;
      }
      if (late || facts.link_failed) Fail(Reason::kLinkFailed);
      return Step::kNone;
    case Phase::kConfirmed:
      return last_step;
    case Phase::kSpare:
      if (facts.link_failed) Fail(Reason::kLinkFailed);
      return Step::kNone;
    case Phase::kBound:
      return Step::kBindSpare;
    default:  // It is the peer's turn.
      timed_out_ = late;
      if (late) Fail(Reason::kNoAnswer);
      return Step::kNone;
  }
}

ClcExchange::Step ClcExchange::LeaveQueue(const Facts& facts, bool late) {
  if (is_client_) {
    return facts.links == Links::kNoneActive ? Step::kNone : Step::kPropose;
  }
  if (facts.links == Links::kNoneActive) {
    if (late) Fail(Reason::kLinkFailed);
    return Step::kNone;
  }
  if (facts.links == Links::kSomeActive && !is_spare_ &&
      facts.now - since_ < kSecondLinkWait) {
    return Step::kNone;
  }
  first_contact_ = facts.links == Links::kNoneYet;
  return Step::kChooseLink;
}

void ClcExchange::Did(Step step, Nanos now) {
  [[maybe_unused]] const Phase before = phase_;
  switch (step) {
    case Step::kPropose:
      phase_ = Phase::kProposed;
      since_ = now;
      break;
    case Step::kChooseLink:
      phase_ = Phase::kLinked;
      break;
    case Step::kTakeRings:
      phase_ = Phase::kAnnouncing;
      break;
    case Step::kAccept:
      phase_ = Phase::kAccepted;
      break;
    case Step::kKeepSpare:
      phase_ = Phase::kSpare;
      break;
    case Step::kBeginLease:
    case Step::kBindSpare:
      phase_ = Phase::kLeased;
      break;
    case Step::kRelease:
      phase_ = expects_release_ ? Phase::kReleased : Phase::kDone;
      since_ = now;
      break;
    case Step::kRevoke:
      // A late write to a freed ring fails its link. But a spare's ring is
      // mapped, and the link of a first contact ends with it anyway.
      phase_ = is_spare_ || first_contact_ ? Phase::kDone : Phase::kRevoked;
      since_ = now;
      break;
    case Step::kDecline:
    case Step::kWriteOff:
      phase_ = Phase::kDone;
      break;
    case Step::kNone:
      break;
  }
  SMCSOCK_DCHECK(phase_ > before);
}

void ClcExchange::Fail(Reason reason) {
  SMCSOCK_DCHECK(phase_ < Phase::kDeclining && reason != Reason::kNone);
  // The server has not heard of a connection that is still in our queue.
  if (is_client_ && phase_ == Phase::kQueued) return Abandon(reason);
  failure_ = reason;
  phase_ = phase_ >= Phase::kAccepted ? Phase::kRevoking : Phase::kDeclining;
}

void ClcExchange::Abandon(Reason reason) {
  failure_ = reason;
  phase_ = Phase::kDone;
}

Nanos ClcExchange::deadline(Nanos now) const {
  if (!negotiating() || is_spare_) return kNever;
  if (phase_ == Phase::kQueued) {
    if (is_client_) return kNever;
    if (now - since_ < kSecondLinkWait) return since_ + kSecondLinkWait;
  }
  return since_ + kNegotiationTime;
}

}  // namespace smcsock
