// One connection's course on the control channel, from Proposal to Release.
//
// It only decides, and does no I/O. Its driver reports events, asks Next for a
// step, carries that out, and calls Did or Fail.
//
//   client                                server
//   kQueued     ------- Proposal ------>  kQueued, kLinked, kAnnouncing
//   kProposed   <------- Accept --------  kAccepted
//   kAnswered, kLinked, kAnnouncing
//   kLeased     ------- Confirm ------->  kConfirmed, kLeased
//   kEnding                               kEnding
//   kReleased   <------- Release ------>  kReleased
//
// An exchange for a spare lease has no connection yet. It stops at kSpare, just
// before kLeased, until the server sends Bind.
//
// Until it has a lease, either end may send Decline instead. The server's may
// cross the Confirm, so after an Accept it keeps its ring until the client
// answers: with Release if that has a lease, and otherwise with Decline.

#ifndef SMCSOCK_SMC_CLC_EXCHANGE_H_
#define SMCSOCK_SMC_CLC_EXCHANGE_H_

#include <cstddef>
#include <cstdint>

#include "base/clock.h"
#include "base/reason.h"
#include "smc/protocol/clc.h"

namespace smcsock {

// For the ring that we write to.
struct RingSizes {
  size_t wanted = 0;
  size_t largest = 0;  // That a later lease may ask for. 0 means no growth.
};

class ClcExchange {
 public:
  static constexpr Nanos kNegotiationTime = 5 * kSecond;
  // How long the server waits for a second link that is being set up, so that
  // connections spread over both.
  static constexpr Nanos kSecondLinkWait = 500 * kMillisecond;
  static constexpr Nanos kReleaseTime = 5 * kSecond;

  // In order: it only moves forward.
  enum class Phase : uint8_t {
    kQueued,      // The client waits for its turn, and either for a link.
    kProposed,    // Client: waits for Accept.
    kAnswered,    // Client: has Accept.
    kLinked,      // Has a link, and needs rings.
    kAnnouncing,  // Waits for the peer to confirm our ring's key.
    kAccepted,    // Server: waits for Confirm.
    kConfirmed,   // Server: has Confirm.
    kSpare,       // Waits for a connection.
    kBound,       // Has been given one.
    kDeclining,   // Has failed, and owes the peer a Decline.
    kRevoking,    // The same, but the client may have a lease by now.
    kLeased,
    kEnding,    // The lease has finished, but its rings may still be in use.
    kReleased,  // Waits for the peer's Release.
    kRevoked,   // Never had a lease. Waits for the client's Release or Decline.
    kDone,
  };

  enum class Step : uint8_t {
    kNone,
    kPropose,
    kChooseLink,  // At first contact, create it.
    kTakeRings,
    kAccept,
    kBeginLease,  // The client sends Confirm first.
    kKeepSpare,   // Likewise.
    kBindSpare,   // The server sends Bind first.
    kDecline,
    kRevoke,  // Decline, and end the lease that the client may have.
    kRelease,
    kWriteOff,  // Give up on the peer's Release.
  };

  enum class Links : uint8_t {
    kNoneYet,  // Before first contact.
    kNoneActive,
    kSomeActive,
    kAllActive,
    kLost,
  };

  struct Facts {
    Nanos now = 0;
    Links links = Links::kAllActive;
    bool ring_confirmed = false;
    bool link_failed = false;  // The one that was chosen.
    bool may_release = false;  // Nothing of ours can touch either ring.
    bool may_write_off = false;
  };

  // The server's begins when the Proposal has come.
  ClcExchange(bool is_client, RingSizes sizes, Nanos now, bool is_spare = false)
      : is_client_(is_client),
        is_spare_(is_spare),
        sizes_(sizes),
        since_(now) {}

  enum class Verdict : uint8_t { kTaken, kStale, kViolation };
  [[nodiscard]] Verdict OnClc(const Clc& clc);
  // The server has chosen a connection for this spare.
  [[nodiscard]] Verdict OnBind();
  void OnRelease();
  void OnChannelClosed(Reason reason);
  void OnLeaseFinished();
  // The ring that we write to turns out to have only this size.
  void LimitRing(size_t size);

  [[nodiscard]] Step Next(const Facts& facts);
  void Did(Step step, Nanos now);
  void Fail(Reason reason);

  Phase phase() const { return phase_; }
  bool negotiating() const { return phase_ < Phase::kLeased; }
  bool has_lease() const { return !negotiating() && phase_ < Phase::kRevoked; }
  // Whether it keeps a ring only because the peer may still write to it.
  bool awaits_release() const {
    return phase_ == Phase::kReleased || phase_ == Phase::kRevoked;
  }
  bool is_spare() const { return is_spare_; }
  bool first_contact() const { return first_contact_; }
  const RingSizes& sizes() const { return sizes_; }
  // Why it led to no lease, or kNone.
  Reason failure() const { return failure_; }
  // Whether that was because the peer said nothing.
  bool timed_out() const { return timed_out_; }
  // When it began to wait for the peer.
  Nanos since() const { return since_; }
  // When Next may decide otherwise, although nothing has happened.
  Nanos deadline(Nanos now) const;

 private:
  Step Negotiate(const Facts& facts);
  Step LeaveQueue(const Facts& facts, bool late);
  // Ends a negotiation without a word to the peer.
  void Abandon(Reason reason);

  const bool is_client_;
  const bool is_spare_;
  Phase phase_ = Phase::kQueued;
  RingSizes sizes_;
  Nanos since_;
  Reason failure_ = Reason::kNone;
  bool timed_out_ = false;
  bool first_contact_ = false;
  bool expects_release_ = true;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_CLC_EXCHANGE_H_
