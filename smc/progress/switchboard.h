// What the progress thread keeps while it runs: sessions, leases and suitors.

#ifndef SMCSOCK_SMC_PROGRESS_SWITCHBOARD_H_
#define SMCSOCK_SMC_PROGRESS_SWITCHBOARD_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/reason.h"
#include "smc/progress/reactor.h"
#include "smc/progress/session.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

// A socket for which an application thread wants an upgrade.
struct Petition {
  Candidate candidate;
  bool is_local = false;
  std::optional<Meeting> meeting;  // From an acceptor's own probe.
};

// For the progress thread only, except for reactor()'s TCP watches.
class Switchboard final : public Session::Host {
 public:
  Switchboard();
  ~Switchboard();
  static void ResetAfterFork();
  // Whether it got its descriptors.
  bool valid() const { return reactor_.valid() && requests_.valid(); }

  void Court(Petition petition);
  void Schedule(LeaseId id, bool at_once);
  void WatchLink(const std::shared_ptr<linkgroup::Link>& link);
  void FailLinks();

  // Does what is due, and returns when to be called again.
  Nanos Maintain();
  void Wait(Nanos deadline);
  bool ticking() const { return !ticking_.empty(); }
  bool idle() const { return sessions_.empty() && suitors_.empty(); }
  // Ends every attempt and group.
  void Clear();

  Reactor& reactor() override { return reactor_; }

 private:
  // One socket's search for its peer process.
  struct Suitor {
    Candidate candidate;
    bool is_local = false;
    Nanos deadline = kNever;
    std::vector<uint32_t> tried;  // Sessions.
    bool has_offered = false;
    uint32_t awaited = 0;  // A session that has yet to say hello.
    Nanos probe_delay = 0;
    std::unique_ptr<Attempt> attempt;
    std::optional<Reactor::Watch> watch;
  };
  struct LeasePlace {
    Session* session;
    uint64_t wire_id;
  };

  linkgroup::RingBudget& budget() override;
  ownership::OwnerId owner_id() const override { return requests_.id(); }
  std::optional<Candidate> FindAcceptor(const FourTuple& tuple) override;
  void OnHello(Session& session) override;
  void OnOutcome(const SocketRef& socket, Reason reason) override;
  void MakeRoom() override;
  LeaseId AddLease(Session& session, uint64_t wire_id) override;
  void RemoveLease(LeaseId id) override { leases_.erase(id); }

  bool WithLease(LeaseId id, absl::FunctionRef<bool(LeaseHandle&)> action);
  void Tick(Nanos now);
  void ServeRequests();
  void HandBackIdleLeases(Nanos now);

  // Suitors, in switchboard_suitors.cc.
  Suitor* FindSuitor(const SocketRef& socket);
  void Seek(Suitor& suitor);
  void StartAttempt(Suitor& suitor);
  void DropAttempt(Suitor& suitor);
  void StepAttempt(Suitor& suitor);
  void ProbeAgain(Suitor& suitor);
  void Propose(Suitor& suitor, Session& session);
  Reason SessionObstacle(const Candidate& candidate) const;
  Session& AddSession(const Candidate& candidate, Meeting meeting);
  void Dismiss(Suitor& suitor, Reason reason);
  Nanos ExpireSuitors(Nanos now);

  const uint64_t process_id_;
  Reactor reactor_;
  ownership::RequestBox requests_;
  Reactor::Watch requests_watch_;
  std::map<LeaseId, LeasePlace> leases_;
  std::set<LeaseId> ticking_;
  Nanos next_tick_ = 0;
  bool short_of_rings_ = false;
  Nanos next_eviction_ = 0;
  std::map<Socket*, Suitor> suitors_;
  size_t attempts_ = 0;
  bool suitors_changed_ = false;
  std::list<Session> sessions_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SWITCHBOARD_H_
