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
  // For any notice but Hello.
  void OnNotice(const Notice& notice, Nanos now);
  void OnChannelClosed(Reason reason, Nanos now);
  // Returns what `action` does, or false if there is no such lease.
  bool WithLease(uint64_t wire_id,
                 absl::FunctionRef<bool(LeaseHandle&)> action);
  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);

  PeerReport& report() { return report_; }
  bool peer_misbehaved() const { return peer_misbehaved_; }
  bool empty() const { return drivers_.empty(); }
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
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_EXCHANGE_TABLE_H_
