// Upgrade and hand-back at one end of a lease, as a state machine with no I/O.
//
// The caller reports events, asks for one step at a time, carries it out, and
// reports that. Each direction is ended by its writer, who asks nobody: it
// fixes the ring's end and re-sends on TCP what may be unread. The reader keeps
// the ring until the kernel can take over (see StreamReader).

#ifndef SMCSOCK_SMC_LEASE_HANDOVER_H_
#define SMCSOCK_SMC_LEASE_HANDOVER_H_

#include <compare>
#include <cstdint>

#include "smc/lease/stream_reader.h"

namespace smcsock {

class Handover {
 public:
  // What this end needs, in rising order. All but the first two end both
  // directions.
  enum class Need : uint8_t {
    kNothing,
    kStopSending,  // A FIN is about to follow our bytes.
    kEndLazily,    // Reading goes on from the ring for as long as it must.
    kEndNow,       // The reader is about to leave the library.
    kClose,        // We close, but another process may go on reading.
    kDiscard,      // We close, and nobody will read again.
  };
  enum class Tx : uint8_t { kNotSwitched, kRing, kResending, kDone };
  enum class Rx : uint8_t { kNotOffered, kOpen, kDone };
  enum class Step : uint8_t {
    kNone,
    // The writer's.
    kSwitch,      // Name the TCP offset at which the ring starts.
    kEndWriting,  // Fix the ring's end, and where the re-send starts.
    kResend,      // Report it once the kernel has taken all.
    kCutResend,   // Tell the reader that TCP will skip the rest.
    kGiveUpResend,
    // The reader's.
    kAllowSwitch,
    kRequestEnd,
    kSeal,
    kMarkLost,
    kFinishReading,  // The kernel has the rest, for every holder.
    kStopReading,    // The ring is left to another reader.
    // Either's. What is in the ring stays readable.
    kReset,
  };

  struct WriterFacts {
    bool may_switch = false;      // No kernel call is writing; the link is up.
    bool resend_blocked = false;  // The kernel takes no more just now.
    bool reader_has_all = false;  // It can do without the rest of the re-send.
    bool may_cut = false;         // It could be told of a cut.
    bool cut_landed = false;      // It has been.
  };
  struct ReaderFacts {
    bool may_allow = false;  // No kernel call is reading; waiters see rings.
    // Every other holder of the socket could read on without us.
    bool others_can_cope = false;
    StreamReader::Status stream;
  };

  // For a lease that only reads what an earlier one has left in its ring.
  static Handover OfTail();

  void Want(Need need);
  // The lease must end though the ring may still be needed.
  void OnDetach() { detaching_ = true; }
  // The caller can wait no longer for the peer, or for room to re-send.
  void OnDeadline() { deadline_ = true; }
  void OnResendDeadline() { resend_deadline_ = true; }
  // The connection cannot go on.
  void OnFault() { fault_ = true; }
  // The same, and the ring is not to be trusted.
  void OnPeerFault() { fault_ = peer_fault_ = true; }
  // The peer is to be asked to end, though our own writing goes on for now.
  void OnEndSuspected() { end_suspected_ = true; }
  void OnSwitchAllowed() { switch_allowed_ = true; }
  // Nothing more will come from the peer but through TCP.
  void OnPeerGone() { gone_ = true; }

  // Ask for the writer's steps first: a reset would strand its bytes.
  Step NextForWriter(const WriterFacts& facts) const;
  Step NextForReader(const ReaderFacts& facts) const;
  void Did(Step step);

  Tx tx() const { return tx_; }
  Rx rx() const { return rx_; }
  Need need() const { return need_; }
  bool switch_allowed() const { return switch_allowed_; }
  bool cut() const { return cut_; }
  bool peer_gone() const { return gone_; }
  bool done() const { return tx_ == Tx::kDone && rx_ == Rx::kDone; }
  // Whether a call that has this need can go on.
  bool Meets(Need need) const {
    return need >= Need::kEndNow ? done() : tx_ == Tx::kDone;
  }

  auto operator<=>(const Handover&) const = default;

 private:
  Step NextWhileResending(const WriterFacts& facts) const;
  Step NextToLetGo(const ReaderFacts& facts) const;

  Tx tx_ = Tx::kNotSwitched;
  Rx rx_ = Rx::kNotOffered;
  Need need_ = Need::kNothing;
  bool last_byte_written_ = false;
  bool cut_ = false;
  bool switch_allowed_ = false;
  bool end_suspected_ = false;
  bool requested_ = false;
  bool gone_ = false;
  bool detaching_ = false;
  bool deadline_ = false;
  bool resend_deadline_ = false;
  bool fault_ = false;
  bool peer_fault_ = false;
  bool reset_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_HANDOVER_H_
