// Everything between this process and one other: the control channel, the link
// group, and the exchanges of their connections. For whoever holds the control
// plane.

#ifndef SMCSOCK_SMC_PROGRESS_PEER_H_
#define SMCSOCK_SMC_PROGRESS_PEER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/link_group.h"
#include "smc/progress/backoff.h"
#include "smc/progress/candidate.h"
#include "smc/progress/exchange_driver.h"
#include "smc/progress/exchange_table.h"
#include "smc/progress/group_record.h"
#include "smc/progress/group_watches.h"
#include "smc/progress/lease_directory.h"
#include "smc/progress/reactor.h"
#include "smc/progress/silence_detector.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/ring/liveness.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

class Peer {
 public:
  // An empty group stays this long for the next connection.
  static constexpr Nanos kLinger = 2 * kSecond;
  // How long links outlive the channel, for leases that have yet to finish.
  static constexpr Nanos kDrainTime = 60 * kSecond;

  enum class State : uint8_t {
    kAwaitingHello,
    kOpen,
    kDraining,  // The channel is lost, and the leases end over the links.
    kClosed,
  };

  // What all peers of a process have in common. It outlives them.
  struct Shared {
    Reactor& reactor;
    linkgroup::RingBudget& budget;
    LeaseDirectory& leases;
    const OfferedConnections& offered;
    ownership::OwnerId owner;
    uint64_t process_id;
    const OwnLiveness* liveness;  // May be null.
  };

  // `origin` is the socket whose rendezvous found the peer.
  Peer(const Shared& shared, PeerId id, FoundPeer found,
       const Candidate& origin, Nanos now);
  ~Peer();
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  // For the client.

  // Whether a proposal has a chance. It has none if the peer has owed an answer
  // for `patience`.
  bool Responsive(Nanos now, Nanos patience) const;
  // Only a hint, since the peer names itself. Each proposal is checked anyway.
  bool IsSameProcess(const Peer& other) const;
  // The report has the outcome, unless this refuses at once.
  [[nodiscard]] Reason Propose(const Candidate& candidate, Nanos now);

  // Keeps spare leases from now on, and offers it for one. False if this peer
  // can have none.
  bool Offer(const Candidate& candidate, Nanos now);
  void WithdrawOffer(const FourTuple& tuple) const;

  // For the server.

  bool TakeNewOffers() const {
    return has_shared_channel() && !context_.is_client() &&
           context_.shared_channel->TakeNewOffers();
  }
  // Gives the connection a spare lease, if this peer has offered it.
  bool Answer(const Candidate& candidate, Nanos now);

  // For either role.

  bool has_shared_channel() const { return context_.shared_channel != nullptr; }
  void ReceiveShared(Nanos now);
  // Brings used spares back.
  void Recycle(Nanos now);

  // Serves the channel. The reactor calls it when that is readable.
  void Receive(Nanos now);
  // Returns what `action` does, or false if there is no such lease.
  bool WithLease(uint64_t wire_id,
                 absl::FunctionRef<bool(LeaseHandle&)> action);
  void WatchLink(const std::shared_ptr<linkgroup::Link>& link) {
    watches_.WatchLink(link);
  }
  void FreeSpareRings(Nanos now);
  void FailLinks();
  // Ends the channel and the links.
  void Close(Reason reason, Nanos now);

  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);
  PeerReport TakeReport() { return std::exchange(exchanges_.report(), {}); }

  PeerId id() const { return context_.peer_id; }
  State state() const { return state_; }
  const Candidate& origin() const { return origin_; }
  const linkgroup::LinkGroup& group() const { return group_; }
  const ExchangeTable& exchanges() const { return exchanges_; }
  // Whether something has happened since Maintain.
  bool dirty() const { return dirty_ || watches_.has_news(); }
  bool over() const { return state_ == State::kClosed && exchanges_.empty(); }

 private:
  // These return false if the peer broke the protocol.
  bool OnMessage(linkgroup::ControlMessage& message, Nanos now);
  bool OnHello(const linkgroup::ControlMessage& message, Nanos now);
  bool OnSharedChannel(const linkgroup::ControlMessage& message);
  bool OnLiveness(const linkgroup::ControlMessage& message);

  void SendHello() const;
  void OnChannelEnd(Nanos now);
  void OnChannelLost(Nanos now);
  void CloseChannel(Reason reason, Nanos now);

  // These return when they have more to do.
  Nanos FlushOutbox(Nanos now);
  Nanos WatchForSilence(Nanos now);
  Nanos Drain(Nanos now);
  Nanos CloseIfIdle(Nanos now);
  Nanos WithdrawIdleSpares(Nanos now);
  Nanos linger() const;

  const Candidate origin_;
  const OwnLiveness* const own_liveness_;
  std::unique_ptr<linkgroup::ControlChannel> channel_;  // Null once closed.
  const std::shared_ptr<linkgroup::Outbox> outbox_;
  linkgroup::LinkGroup group_;
  GroupRecord record_;
  ExchangeContext context_;
  ExchangeTable exchanges_;
  GroupWatches watches_;
  std::optional<Reactor::Watch> channel_watch_;
  SilenceDetector silence_;

  State state_ = State::kAwaitingHello;
  uint64_t peer_process_id_ = 0;
  bool got_liveness_ = false;
  bool dirty_ = true;
  Nanos next_ = 0;
  Nanos last_heard_ = 0;
  Nanos drain_deadline_ = 0;
  Backoff drain_backoff_;
  Backoff flush_backoff_;
  size_t most_exchanges_ = 0;  // At one time.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_PEER_H_
