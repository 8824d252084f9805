// One of the application's TCP sockets, and the lease that it may have.

#ifndef SMCSOCK_SMC_SOCKET_SOCKET_H_
#define SMCSOCK_SMC_SOCKET_SOCKET_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/mapping.h"
#include "base/mutex.h"
#include "base/reason.h"
#include "smc/lease/handover.h"
#include "smc/protocol/four_tuple.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/gate.h"
#include "smc/socket/trigger.h"
#include "smc/socket/watch_list.h"
#include "smc/state/layout.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

class Lease;

// Methods take the locks that they need and open their own SignalDeferral,
// unless they say otherwise.
class Socket final : public Tracked {
 public:
  static constexpr Kind kKind = Kind::kSocket;
  using Need = Handover::Need;

  enum class Role : uint8_t {
    kUnconnected,  // Or listening.
    kOpener,
    kAcceptor,
    kReceived,  // From another process; which end it is is found out later.
  };

  // One direction. Its lock is held while bytes are copied, never while
  // waiting.
  struct alignas(kCacheLine) Side {
    Mutex mutex;
    Gate gate;  // Closed while the lease serves this direction.
    Relaxed<Nanos> timeout;
  };

  // Both directions' locks, for any change of state.
  class Locked {
   public:
    explicit Locked(Socket& socket)
        : tx_(socket.tx_.mutex), rx_(socket.rx_.mutex) {}

   private:
    Lock tx_, rx_;
  };

  // Keeps the socket in the kernel's hands, for a call that rings cannot serve.
  class Hold {
   public:
    Hold(Socket& socket, Reason reason, Need need = Need::kEndNow,
         bool claim = true);
    ~Hold() { --socket_.holds_; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

   private:
    Socket& socket_;
  };

  // While this is not zero, no socket of the process is upgraded.
  static inline std::atomic<int> upgrades_suspended{0};
  static inline std::atomic<Reason> suspension_reason{Reason::kNone};

  Socket() : Tracked(kKind) {}

  // Life, driven by the descriptor table's owner and under its lock.
  void Open(int fd);
  void Retire();
  void MoveTo(int fd);
  // After one of its descriptors has left the table, and before the kernel
  // frees the number. No call that is under way will use that number again.
  void OnDescriptorGone();
  void BeforeFork();
  void ResetAfterFork();

  void OnConnected(Role role);

  int fd() const { return fd_; }
  Role role() const { return role_; }
  bool connected() const { return role_ != Role::kUnconnected; }
  // Whether another process may hold it too.
  bool shared() const { return shared_; }
  bool pinned() const { return pinned_; }
  bool leased() const { return leased_.load(); }
  bool nonblocking() const { return nonblocking_; }
  Side& tx() { return tx_; }
  Side& rx() { return rx_; }
  WatchList& watchers() { return watchers_; }
  Trigger& trigger() { return trigger_; }
  state::Connection& record() { return *record_; }
  // Under either direction's lock.
  Lease* lease() const { return watchers_.lease(); }
  uint64_t inode();

  // Around the kernel's data calls and waits.

  // Makes sure that no other process has the socket upgraded. Returns whether
  // that may have taken a wait.
  bool Claim() {
    if (!needs_claim_) [[likely]] {
      return false;
    }
    ClaimSlowly(Reason::kShared);
    return true;
  }
  // `result` is the call's: a count, or -errno.
  // Returns whether to ask for an upgrade.
  [[nodiscard]] bool AfterTcp(int64_t result, bool wrote);
  bool UpgradeIsDue();
  // An error that one of our own calls took from the socket, or 0.
  int TakeError() { return error_.load() != 0 ? error_.exchange(0) : 0; }
  bool has_error() const { return error_.load() != 0; }
  void KeepError(int error) { error_ = error; }

  // Hand-back.

  // Lets the lease, if there is one, act on what has happened.
  void Advance(bool check_tcp = false);
  void BeginHandBack(Need need, Reason reason);
  // Returns once `need` is met, which the lease forces some time after `began`.
  void FinishHandBack(Need need, Reason reason, Nanos began);
  void HandBack(Need need, Reason reason);
  // What to hand back with before this process lets go of the socket.
  Need NeedForClose() const { return shared_ ? Need::kEndNow : Need::kDiscard; }
  // Hands back for good. `everywhere` binds every holder, also after exec.
  void Pin(Reason reason, bool everywhere);
  void MarkShared();
  // After closing one of several descriptors, which dropped our record lock.
  void Relock();
  // After a call that may have changed O_NONBLOCK or a timeout.
  void RefreshBlocking();

  // For the broker.

  struct Identity {
    FourTuple tuple;
    bool is_opener;
  };
  // Null while connecting, and after the end.
  std::optional<Identity> Identify();
  void SetReason(Reason reason);
  Reason reason() { return reason_; }
  // The rest needs both locks.
  void SetReasonUnlessLeased(Reason reason);
  void AttemptFailed(Reason reason);
  // Why a lease would be refused now, or kNone.
  Reason Obstacle();
  [[nodiscard]] Reason Attach(std::shared_ptr<Lease> lease,
                              ownership::OwnerId owner);
  void Detach(Reason reason);

  // Under the table's lock: the broker's key for finding an acceptor.
  std::optional<FourTuple> listed_as;

 private:
  void ClaimSlowly(Reason reason);
  void Publish();
  void RefreshBlockingLocked();

  Relaxed<int> fd_;
  Relaxed<Role> role_;
  Relaxed<bool> shared_;
  Relaxed<bool> pinned_;
  Relaxed<bool> needs_claim_;
  Relaxed<bool> nonblocking_;
  Relaxed<Reason> reason_;
  bool has_lock_ = false;
  std::atomic<bool> leased_{false};
  std::atomic<int> holds_{0};
  std::atomic<int> error_{0};
  Relaxed<uint64_t> inode_;
  Relaxed<state::Connection*> record_;
  Side tx_{Mutex(LockRank::kSocketSend)};
  Side rx_{Mutex(LockRank::kSocketReceive)};
  WatchList watchers_;
  Trigger trigger_;
  state::Connection unpublished_{};
};

// A socket as it was at some moment.
struct SocketRef {
  SocketRef() = default;
  explicit SocketRef(Socket& target)
      : socket(&target), generation(target.generation()) {}
  // Holds only under one of the socket's locks.
  bool valid() const {
    return socket != nullptr && socket->generation() == generation;
  }

  Socket* socket = nullptr;
  uint32_t generation = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_SOCKET_H_
