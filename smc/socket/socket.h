// One of the application's TCP sockets: its parts, and its life.
//
// What is done with it is in files of their own: lease_slot.h attaches and
// detaches a lease, sharing.h deals with other processes that hold the socket,
// and hand_back.h returns it to the kernel.

#ifndef SMCSOCK_SMC_SOCKET_SOCKET_H_
#define SMCSOCK_SMC_SOCKET_SOCKET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/arch.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "base/reason.h"
#include "smc/lease/gate.h"
#include "smc/lease/lease.h"
#include "smc/lease/lease_site.h"
#include "smc/lease/unseen_waiter.h"
#include "smc/lease/watch_list.h"
#include "smc/protocol/four_tuple.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/trigger.h"
#include "smc/socket/write_turn.h"
#include "smc/state/cause.h"
#include "smc/state/layout.h"
#include "smc/tcp/tcp_socket.h"

namespace smcsock {

namespace syn {
struct Record;
}  // namespace syn

// Methods take the locks that they need and defer signals themselves, unless
// they say otherwise.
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
    Gate gate;  // Closed while a lease serves this direction.
    Relaxed<Nanos> timeout;
  };

  // Both directions' locks, for any change of state.
  class ABSL_SCOPED_LOCKABLE Locked {
   public:
    explicit Locked(Socket& socket)
        ABSL_EXCLUSIVE_LOCK_FUNCTION(socket.tx_.mutex, socket.rx_.mutex)
        : tx_(socket.tx_.mutex), rx_(socket.rx_.mutex) {}
    ~Locked() ABSL_UNLOCK_FUNCTION() {}

   private:
    Lock tx_, rx_;
  };

  // See lease_slot.h.
  struct LeaseSlot {
    // Changed under both locks and the WatchList's, so any one suffices to
    // read it.
    std::shared_ptr<Lease> lease;
    // Set from just before a lease is attached until it has been detached.
    std::atomic<bool> leased{false};
    Gate holds;  // The calls that keep a lease away. It is never closed.
  };

  // See sharing.h. Changed under both locks.
  struct Sharing {
    bool has_lock = false;
    Relaxed<bool> needs_claim;
    // Whether we have claimed it from a lease that had not finished. The owner
    // may then have left it out of the epoll sets that we share.
    Relaxed<bool> took_over;
    // From a lease that an ancestor had when it forked.
    std::optional<Tail> inherited;
    // Our lease's tail, for relatives that were forked before that lease.
    PrivateFd offered_tail;
  };

  // See smc/io/blocked_call.h.
  struct BlockedCalls {
    Gate count;  // It is never closed.
    // Our descriptor for them, once the application has closed its last.
    Relaxed<int> keeper;
    std::atomic<void (*)(Socket&)> close_keeper{nullptr};
  };

  Socket() : Tracked(kKind) {}

  // See syn/record.h.
  std::atomic<syn::Record*> syn_record{nullptr};

  // Life, driven by the descriptor table's owner and under its lock.

  void Open(int fd);
  void Retire();
  void MoveTo(int fd);
  // After one of its descriptors has left the table, and before the kernel
  // frees the number. No call that is under way will use that number again.
  void OnDescriptorGone();
  void ResetAfterFork();

  void OnConnected(Role role);

  int fd() const { return tcp_.fd(); }
  uint64_t inode() { return tcp_.inode(); }
  Role role() const { return role_; }
  bool connected() const { return role_ != Role::kUnconnected; }
  bool shared() const { return tcp_.shared(); }
  bool pinned() const { return pinned_; }
  bool leased() const { return slot_.leased.load(); }
  bool nonblocking() const { return nonblocking_; }

  Side& tx() { return tx_; }
  Side& rx() { return rx_; }
  TcpSocket& tcp() { return tcp_; }
  WatchList& watchers() { return watchers_; }
  WriteTurn& write_turn() { return write_turn_; }
  UnseenWaiter& unseen_waiter() { return unseen_waiter_; }
  Trigger& trigger() { return trigger_; }
  LeaseSlot& slot() { return slot_; }
  Sharing& sharing() { return sharing_; }
  BlockedCalls& blocked_calls() { return blocked_calls_; }
  state::Connection& record() { return *record_; }
  LeaseSite site() {
    return {tcp_, tx_.gate, rx_.gate, watchers_, unseen_waiter_, record_};
  }
  // Under either direction's lock.
  Lease* lease() const { return slot_.lease.get(); }
  // For a waiter, which must not queue behind a copy. Defer signals first.
  std::shared_ptr<Lease> ShareLease();

  // Upgrades.

  bool UpgradeIsDue();
  struct Identity {
    FourTuple tuple;
    bool is_opener;
  };
  // Null while connecting, and after the end.
  std::optional<Identity> Identify();
  void SetReason(Reason reason);
  // For smcctl: which option or call is the reason.
  void SetCause(state::Cause cause);
  Reason reason() { return reason_; }
  // There will be no further upgrade in this process.
  void MarkPinned(Reason reason);

  // The rest needs both locks.

  // Gives it a record that smcctl can see, if it has none.
  void Publish();
  // Reads O_NONBLOCK, the timeouts and the options that a lease must obey.
  void LoadBlocking();
  void SetReasonUnlessLeased(Reason reason);
  void AttemptFailed(Reason reason);

  // Under the table's lock: the progress thread's key for finding an acceptor.
  std::optional<FourTuple> listed_as;

 private:
  // Forgets all that belongs to one process's use of one connection.
  void Reset();

  Relaxed<Role> role_;
  Relaxed<bool> pinned_;
  Relaxed<bool> nonblocking_;
  Relaxed<Reason> reason_;
  Relaxed<state::Connection*> record_;
  WriteTurn write_turn_;
  LeaseSlot slot_;
  Side tx_{Mutex(LockRank::kSocketSend)};
  Side rx_{Mutex(LockRank::kSocketReceive)};
  WatchList watchers_;
  Trigger trigger_;
  UnseenWaiter unseen_waiter_;
  TcpSocket tcp_;
  Sharing sharing_;
  BlockedCalls blocked_calls_;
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
