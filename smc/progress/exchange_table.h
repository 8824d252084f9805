// All the CLC exchanges with one peer: admits them, takes them in turn, and
// bounds what the peer can make us hold.

#ifndef SMCSOCK_SMC_PROGRESS_EXCHANGE_TABLE_H_
#define SMCSOCK_SMC_PROGRESS_EXCHANGE_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/reason.h"
#include "smc/progress/backoff.h"
#include "smc/progress/candidate.h"
#include "smc/progress/exchange_driver.h"
#include "smc/progress/spare_supply.h"
#include "smc/protocol/notice.h"
#include "smc/socket/lease_handle.h"

namespace smcsock {

// What has happened among a peer's exchanges that concerns others.
struct PeerReport {
  std::vector<UpgradeOutcome> outcomes;
  // Free what can be freed. An exchange tries again at the next Maintain.
  bool short_of_rings = false;
};

class ExchangeTable {
 public:
  explicit ExchangeTable(const ExchangeContext& context, Nanos now)
      : context_(context), last_change_(now) {}

  // For the client. The report has the outcome, unless this refuses at once.
  [[nodiscard]] Reason Propose(const Candidate& candidate, Nanos now);
  // For any notice but Hello. `shared` if it came by the shared channel.
  void OnNotice(const Notice& notice, Nanos now, bool shared = false);
  void OnChannelClosed(Reason reason, Nanos now);
  // Returns what `action` does, or false if there is no such lease.
  bool WithLease(uint64_t wire_id,
                 absl::FunctionRef<bool(LeaseHandle&)> action);
  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);

  // For the client: a connection to this address could use a spare lease.
  void WantSpares(const Endpoint& acceptor, Nanos now);
  // For the server. False if it has no spare, or the candidate may not have
  // one.
  bool BindSpare(const Candidate& candidate, Nanos now);
  // The part of Maintain that brings used spares back.
  void Recycle(Nanos now);
  void WithdrawSpares(Nanos now);
  bool has_spares() const { return !spares_.empty(); }
  // When a spare was last bound, or first wanted.
  Nanos spares_used_at() const { return spares_used_at_; }
  // What all of its leases have carried. See Lease::Worth.
  uint64_t worth() const { return worth_; }

  PeerReport& report() { return report_; }
  bool peer_misbehaved() const { return peer_misbehaved_; }
  // Spares do not count here, nor in last_change.
  bool empty() const { return drivers_.size() == spares_.size(); }
  size_t size() const { return drivers_.size(); }
  // When an exchange last began or ended.
  Nanos last_change() const { return last_change_; }
  // Whether a proposal would wait long for its turn.
  bool Crowded() const;
  // Whether the peer has accepted a connection to this address.
  bool HasServed(const Endpoint& acceptor) const {
    return served_.contains(acceptor);
  }
  // Since when the peer has owed us an answer, or kNever. It was last heard at
  // `last_heard`.
  Nanos UnansweredSince(Nanos last_heard) const;

 private:
  using Index = std::set<uint64_t>;

  void OnProposal(const Notice& proposal, Nanos now);
  Reason Add(uint64_t wire_id, const Candidate& candidate,
             const Notice& proposal, Nanos now);
  void OnSpareProposal(const Notice& proposal, Nanos now, bool shared);
  ExchangeDriver& AddSpare(uint64_t wire_id, const Notice& proposal, Nanos now);
  void Refill(Nanos now);
  void OnSpareGone(const ExchangeDriver& driver, Nanos now);
  void NoteServed(const Endpoint& acceptor);
  Nanos Negotiate(Nanos now);
  void AnnounceFirstActiveLink();
  void AdvanceAll(const Index& index, Nanos now);
  void Advance(uint64_t wire_id, Nanos now);
  void OnNegotiationOver(const ExchangeDriver& driver, Nanos now);
  void Reindex(uint64_t wire_id, const ClcExchange& exchange);

  const ExchangeContext& context_;
  std::map<uint64_t, ExchangeDriver> drivers_;  // By wire id.
  // These follow each exchange's phase, so that Maintain need not visit the
  // thousands that are simply leased.
  Index negotiating_;
  Index spares_;  // Until they have a connection.
  Index ending_;
  Index released_;
  std::set<Endpoint> served_;
  PeerReport report_;
  uint64_t next_wire_id_ = 1;
  bool peer_misbehaved_ = false;
  bool had_active_link_ = false;
  Nanos last_change_;
  Nanos last_timeout_ = 0;
  Nanos next_write_off_ = 0;
  Backoff release_backoff_;
  SpareSupply supply_;
  Nanos spares_used_at_ = 0;
  bool has_bound_a_spare_ = false;
  uint64_t worth_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_EXCHANGE_TABLE_H_
