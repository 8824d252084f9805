// Feeds a Handover with what has happened, and carries out its steps.
//
// It is a plain value with no clock, and reaches the world only through its
// arguments. So the model (handover_model.h) runs this very code.

#ifndef SMCSOCK_SMC_LEASE_DRIVER_H_
#define SMCSOCK_SMC_LEASE_DRIVER_H_

#include <cstdint>

#include "base/reason.h"
#include "smc/lease/handover.h"
#include "smc/lease/lease_io.h"
#include "smc/lease/stream_reader.h"
#include "smc/protocol/notice.h"

namespace smcsock {

class LeaseDriver {
 public:
  using Need = Handover::Need;

  // One spell of work: Observe, and then Step until it gives false.
  struct Round {
    LeaseIo& io;
    StreamReader& reader;
    bool check_tcp = false;        // TCP has had an event.
    bool others_can_cope = false;  // See Handover::ReaderFacts.
    bool resend_blocked = false;
    bool cut_refused = false;
    // The latest step, and the latest look at the stream if one was needed.
    Handover::Step step = Handover::Step::kNone;
    StreamReader::Status stream;
  };

  LeaseDriver() = default;
  // For a lease that only reads what an earlier one has left in its ring.
  static LeaseDriver OfTail(Reason reason);

  // Events. None does anything until the next round.
  void Want(Need need, Reason reason);
  void OnNotice(const Notice& notice);
  void OnChannelClosed(Reason reason);
  void OnPeerGone(Reason reason);
  void OnPeerFault();
  // After StreamReader::Waive.
  void OnWaived(StreamReader& reader);
  Handover& handover() { return handover_; }
  const Handover& handover() const { return handover_; }

  void Observe(Round& round);
  // Returns whether there may be more to do.
  bool Step(Round& round);

  // The first cause of the lease's end.
  Reason reason() const { return reason_; }
  bool channel_closed() const { return channel_closed_; }
  // Whether reading needs nothing but the ring.
  bool reads_ring_only() const { return ring_only_; }
  // Whether the link has yet to take our latest Ending, and nothing else will.
  bool owes_announcement() const { return channel_closed_ && link_refused_; }

  bool operator==(const LeaseDriver&) const = default;

 private:
  bool negotiating() const { return handover_.need() == Need::kNothing; }
  Handover::Step ChooseForWriter(Round& round);
  Handover::Step ChooseForReader(Round& round);
  void LookAtStream(Round& round);
  // False if the step has not been completed.
  bool Perform(Round& round);
  void EndWriting(Round& round);
  bool Resend(Round& round);
  void Announce(LeaseIo& io);

  Handover handover_;
  Reason reason_ = Reason::kNone;
  Ending ending_;  // Ours.
  bool announced_ = true;
  bool link_refused_ = false;
  bool peer_leased_ = false;
  bool peer_requested_end_ = false;
  bool peer_shut_down_ = false;
  bool peer_may_have_closed_ = false;
  bool channel_closed_ = false;
  bool ring_only_ = false;
  uint64_t resend_next_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_DRIVER_H_
