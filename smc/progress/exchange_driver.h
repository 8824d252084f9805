// Carries out one ClcExchange's steps, and owns its rings and its lease.

#ifndef SMCSOCK_SMC_PROGRESS_EXCHANGE_DRIVER_H_
#define SMCSOCK_SMC_PROGRESS_EXCHANGE_DRIVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/link_group.h"
#include "linkgroup/outbox.h"
#include "smc/clc/exchange.h"
#include "smc/progress/candidate.h"
#include "smc/progress/lease_directory.h"
#include "smc/progress/offered_connections.h"
#include "smc/progress/shared_channel.h"
#include "smc/protocol/notice.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/ring/liveness.h"
#include "smc/socket/lease_handle.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

// What the exchanges with one peer have in common.
struct ExchangeContext {
  bool is_client() const { return group.role() == linkgroup::Role::kClient; }
  bool MayMap() const;
  // Whether it can have spare leases.
  bool MayKeepSpares() const;
  void SendDecline(uint64_t wire_id, Reason reason) const;

  const PeerId peer_id;
  const PeerTraits peer;
  const std::shared_ptr<linkgroup::Outbox> outbox;
  linkgroup::LinkGroup& group;
  LeaseDirectory& leases;
  const OfferedConnections& offered;
  const ownership::OwnerId owner;
  const uint64_t process_id;  // Our name on the wire.
  std::shared_ptr<const PeerLiveness> peer_liveness;
  std::unique_ptr<SharedChannel> shared_channel;  // May be null.
  bool channel_closed = false;
};

class ExchangeDriver {
 public:
  // `proposal` is for the server only. A spare has no `candidate`.
  ExchangeDriver(const ExchangeContext& context, uint64_t wire_id,
                 const std::optional<Candidate>& candidate, RingSizes sizes,
                 const Notice& proposal, Nanos now);
  ~ExchangeDriver();
  ExchangeDriver(const ExchangeDriver&) = delete;
  ExchangeDriver& operator=(const ExchangeDriver&) = delete;

  // Events. Call Advance after them.

  // For any notice with this wire id. False if the peer broke the protocol.
  [[nodiscard]] bool OnNotice(const Notice& notice);
  void OnChannelClosed(Reason reason);
  // For a spare. Its notices go through the shared channel from now on.
  void UseSharedChannel() { uses_shared_channel_ = true; }
  // For the server's spare, once `candidate` has passed its checks.
  void Bind(const Candidate& candidate, size_t largest_size);
  // For a spare that has no connection.
  void Withdraw() { exchange_.Fail(Reason::kIdle); }
  // Returns what `action` does, or false if there is no lease.
  bool WithLease(absl::FunctionRef<bool(LeaseHandle&)> action);

  // Takes every step that is possible. Returns false if it stopped for lack of
  // ring memory: free some, and call again. The second lack is a failure.
  [[nodiscard]] bool Advance(Nanos now);

  const ClcExchange& exchange() const { return exchange_; }
  const Candidate& candidate() const { return candidate_; }
  // What its lease has carried since the last call. See Lease::Worth.
  uint64_t TakeWorth();
  // Once it has stopped negotiating: why the socket has no lease, or kNone.
  Reason outcome() const {
    return refusal_ != Reason::kNone ? refusal_ : exchange_.failure();
  }

 private:
  using Step = ClcExchange::Step;

  ClcExchange::Facts Gather(Nanos now) const;
  Reason Perform(Step step, Nanos now);
  Reason ChooseLink(Nanos now);
  Reason TakeRings();
  Reason Connect();
  Reason BindSpare();
  void BeginLease(size_t largest_size);
  void Send(const Notice& notice) const;
  void Revoke();
  void SendClc(Clc::Type type) const;
  void SendRelease() const;
  void CountAsSpare(bool spare);
  void ReturnRings();

  const ExchangeContext& context_;
  const uint64_t wire_id_;
  Candidate candidate_;
  ClcExchange exchange_;
  Notice peer_terms_;  // The peer's latest CLC message.
  std::shared_ptr<linkgroup::Link> link_;
  std::shared_ptr<linkgroup::Ring> ring_;
  std::shared_ptr<linkgroup::Ring> staging_;  // Null if the link is mapped.
  std::unique_ptr<LeaseHandle> lease_;
  bool has_asked_for_memory_ = false;
  bool uses_shared_channel_ = false;
  bool counts_as_spare_ = false;
  FourTuple bound_to_;
  size_t largest_size_ = 0;  // For a spare, whose connection decides it.
  uint64_t worth_ = 0;
  Reason refusal_ = Reason::kNone;  // The socket's, when the lease began.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_EXCHANGE_DRIVER_H_
