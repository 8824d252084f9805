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
  void SendDecline(uint64_t wire_id, Reason reason) const;

  const PeerId peer_id;
  const PeerTraits peer;
  const std::shared_ptr<linkgroup::Outbox> outbox;
  linkgroup::LinkGroup& group;
  LeaseDirectory& leases;
  const ownership::OwnerId owner;
  const uint64_t process_id;  // Our name on the wire.
  std::shared_ptr<const PeerLiveness> peer_liveness;
  bool channel_closed = false;
};

class ExchangeDriver {
 public:
  // `proposal` is for the server only.
  ExchangeDriver(const ExchangeContext& context, uint64_t wire_id,
                 const Candidate& candidate, RingSizes sizes,
                 const Notice& proposal, Nanos now);
  ~ExchangeDriver();
  ExchangeDriver(const ExchangeDriver&) = delete;
  ExchangeDriver& operator=(const ExchangeDriver&) = delete;

  // Events. Call Advance after them.

  // For any notice with this wire id. False if the peer broke the protocol.
  [[nodiscard]] bool OnNotice(const Notice& notice);
  void OnChannelClosed(Reason reason);
  // Returns what `action` does, or false if there is no lease.
  bool WithLease(absl::FunctionRef<bool(LeaseHandle&)> action);

  // Takes every step that is possible. Returns false if it stopped for lack of
  // ring memory: free some, and call again. The second lack is a failure.
  [[nodiscard]] bool Advance(Nanos now);

  const ClcExchange& exchange() const { return exchange_; }
  const Candidate& candidate() const { return candidate_; }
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
  Reason BeginLease();
  void Revoke();
  void SendClc(Clc::Type type) const;
  void SendRelease() const;
  void ReturnRings();

  const ExchangeContext& context_;
  const uint64_t wire_id_;
  const Candidate candidate_;
  ClcExchange exchange_;
  Notice peer_terms_;  // The peer's latest CLC message.
  std::shared_ptr<linkgroup::Link> link_;
  std::shared_ptr<linkgroup::Ring> ring_;
  std::shared_ptr<linkgroup::Ring> staging_;  // Null if the link is mapped.
  std::unique_ptr<LeaseHandle> lease_;
  bool has_asked_for_memory_ = false;
  Reason refusal_ = Reason::kNone;  // The socket's, when the lease began.
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_EXCHANGE_DRIVER_H_
