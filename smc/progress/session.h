// Everything between this process and one peer: a control channel, the link
// group, and the connections that it carries. For the progress thread only.

#ifndef SMCSOCK_SMC_PROGRESS_SESSION_H_
#define SMCSOCK_SMC_PROGRESS_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "base/clock.h"
#include "base/reason.h"
#include "linkgroup/link_group.h"
#include "smc/progress/group_record.h"
#include "smc/progress/reactor.h"
#include "smc/protocol/notice.h"
#include "smc/rendezvous/local.h"
#include "smc/rendezvous/rendezvous.h"
#include "smc/socket/lease_handle.h"
#include "smc/socket/socket.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

// A socket that might be upgraded.
struct Candidate {
  // kNone unless IPsec or a tunnel may protect it. Hold no lock.
  Reason Protection(bool is_local) const;

  SocketRef socket;
  local::End end;
};

class Session {
 public:
  // What sessions share.
  class Host {
   public:
    virtual Reactor& reactor() = 0;
    virtual linkgroup::RingBudget& budget() = 0;
    virtual ownership::OwnerId owner_id() const = 0;
    virtual std::optional<Candidate> FindAcceptor(const FourTuple& tuple) = 0;
    virtual void OnHello(Session& session) = 0;
    // A proposal has led to a lease (kNone), or has failed.
    virtual void OnOutcome(const SocketRef& socket, Reason reason) = 0;
    // Frees ring memory: some at once, and more shortly.
    virtual void MakeRoom() = 0;
    virtual LeaseId AddLease(Session& session, uint64_t wire_id) = 0;
    virtual void RemoveLease(LeaseId id) = 0;

   protected:
    ~Host() = default;
  };

  // An empty group stays this long for the next connection.
  static constexpr Nanos kLinger = 2 * kSecond;
  static constexpr Nanos kUnresponsive = kSecond;

  // `id` names the group in published state, and `process_id` us to the peer.
  Session(Host& host, Meeting meeting, const local::End& end, uint32_t id,
          uint64_t process_id);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // The client's part.

  // Whether a proposal has a chance: not if the peer owes an answer, and has
  // been silent for `patience`.
  bool Usable(Nanos now, Nanos patience = kUnresponsive) const;
  // Whether a proposal would wait long for its turn.
  bool Crowded() const { return negotiating_.size() >= kLongestQueue; }
  // Only a hint, since the peer names itself. Each proposal is checked anyway.
  bool IsSamePeer(const Session& other) const;
  bool HasServed(const Endpoint& acceptor) const {
    return services_.contains(acceptor);
  }
  // The Host hears the outcome, unless this refuses at once.
  [[nodiscard]] Reason Propose(const Candidate& candidate);

  // Calls `action` with the lease. Returns the
  // result, or false if there is no such lease.
  bool WithLease(uint64_t wire_id,
                 absl::FunctionRef<bool(LeaseHandle&)> action);
  void WatchLink(const std::shared_ptr<linkgroup::Link>& link);
  void FreeSpareRings() { group_.Trim(0); }
  void FailLinks();
  void Close(Reason reason);

  // Does what is due, and returns when to be called again.
  Nanos Maintain(Nanos now);
  bool over() const { return channel_ == nullptr && deals_.empty(); }
  bool dirty() const { return dirty_; }
  uint32_t id() const { return id_; }
  // The inode of the socket whose rendezvous began it.
  uint64_t founder() const { return founder_; }

 private:
  using LinkEntry = linkgroup::LinkGroup::LinkEntry;

  static constexpr size_t kLongestQueue = 1024;

  // One connection's course, from Proposal to Release.
  struct Deal {
    enum class Phase : uint8_t {
      kQueued,     // Client: for its turn. Server: for an active link.
      kProposed,   // Client.
      kPreparing,  // For the peer to confirm our ring's key.
      kAccepted,   // Server.
      kLeased,
    };
    // With less than was wanted, asking for more would be in vain.
    void Shrink(size_t size) {
      if (size >= wanted_size) return;
      wanted_size = size;
      largest_size = 0;
    }

    Candidate candidate;
    Phase phase = Phase::kQueued;
    Nanos since = 0;
    Notice peer;  // Its latest CLC message.
    bool first_contact = false;
    size_t wanted_size = 0;  // Of the ring that we write to.
    size_t largest_size = 0;
    std::unique_ptr<LeaseHandle> lease;
    std::shared_ptr<linkgroup::Link> link;
    std::shared_ptr<linkgroup::Ring> ring;
    std::shared_ptr<linkgroup::Ring> staging;
    bool released = false;
    bool peer_released = false;
  };

  bool is_client() const { return group_.role() == linkgroup::Role::kClient; }
  void Receive();
  bool OnNotice(const Notice& notice);
  void Release(Nanos now);
  void WriteOff(Nanos now);
  void Erase(uint64_t wire_id);
  Nanos Expire(Nanos now);

  // The handshake, in session_clc.cc. A false result means a protocol error.
  bool OnClc(const Notice& notice);
  bool OnProposal(const Notice& notice);
  Reason OnAccept(uint64_t wire_id, Deal& deal);
  bool MayMap() const;
  // Moves on the deals that are not leased yet.
  void Negotiate(Nanos now);
  Reason Step(uint64_t wire_id, Deal& deal, Nanos now);
  Reason Examine(Deal& deal);
  Reason Prepare(uint64_t wire_id, Deal& deal, LinkEntry& entry);
  Reason Begin(uint64_t wire_id, Deal& deal);
  void SendClc(uint64_t wire_id, const Deal& deal, Clc::Type type);
  void Decline(uint64_t wire_id, Reason reason);
  void Withdraw(uint64_t wire_id, Reason reason);
  void Abandon(uint64_t wire_id, Reason reason);

  Host& host_;
  const uint32_t id_;
  const uint64_t process_id_;
  const uint64_t founder_;
  const std::optional<uid_t> peer_uid_;
  std::optional<uint64_t> peer_id_;
  std::unique_ptr<linkgroup::ControlChannel> channel_;  // Null once closed.
  const std::shared_ptr<linkgroup::Outbox> outbox_;
  linkgroup::LinkGroup group_;
  GroupRecord record_;
  std::map<uint64_t, Deal> deals_;
  std::set<uint64_t> negotiating_;
  std::set<uint64_t> ending_;  // Their leases are finished, but not released.
  std::set<uint64_t> unreleased_;  // We have released them; the peer has not.
  std::set<Endpoint> services_;    // Where the peer has accepted connections.
  uint64_t next_wire_id_ = 1;
  size_t active_links_ = 0;
  bool dirty_ = true;
  Nanos next_ = 0;
  Nanos last_change_;  // Of the set of deals.
  Nanos last_heard_ = 0;
  Nanos clogged_since_ = 0;
  Nanos ending_since_ = 0;
  Nanos next_write_off_ = 0;
  size_t most_deals_ = 0;  // At one time.
  std::optional<Reactor::Watch> channel_watch_;
  std::map<const wr::Device*, Reactor::Watch> device_watches_;
  struct LinkWatch {
    std::shared_ptr<linkgroup::Link> link;
    std::optional<Reactor::Watch> watch;
  };
  std::list<LinkWatch> link_watches_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_SESSION_H_
