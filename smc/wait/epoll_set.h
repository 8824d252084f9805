// One of the application's epoll sets.
//
// The descriptor stays a real epoll instance. A socket with a lease is taken
// out of it and served from a ready list, and goes back at hand-back. In its
// place the kernel's set holds the lease's event source, and an eventfd. Their
// events carry a tag, and never reach the application.
//
// This class owns the parts: an EpollMember for each socket, and the EpollCore
// through which they reach each EpollWaiter.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_SET_H_
#define SMCSOCK_SMC_WAIT_EPOLL_SET_H_

#include <sys/epoll.h>

#include <atomic>
#include <csignal>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "base/reason.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/socket.h"
#include "smc/wait/epoll_core.h"
#include "smc/wait/epoll_member.h"
#include "smc/wait/epoll_waiter.h"

namespace smcsock {

class EpollSet final : public Tracked {
 public:
  static constexpr Kind kKind = Kind::kEpollSet;

  EpollSet() : Tracked(kKind) {}

  // The descriptor table's owner calls these, under its lock.
  void Open(int fd) { core_.SetFd(fd); }
  void Retire();
  void MoveTo(int fd) { core_.SetFd(fd); }
  void BeforeFork() { needs_claim_ = true; }
  void ResetAfterFork();
  int fd() const { return core_.fd(); }

  // `set_fd` is the descriptor by which the caller found the set. Another
  // thread may have closed it since, and the object may have become another
  // set.

  // epoll_ctl for a tracked socket. Returns 0 or -errno.
  int Control(int set_fd, int operation, int fd, Socket& socket,
              const epoll_event* event);

  // epoll_pwait2. `kernel` makes the application's own call, and is used while
  // no member has a lease. Returns a count or -errno. A cancellation point.
  int Wait(int set_fd, std::span<epoll_event> events, Nanos timeout,
           const sigset_t* mask, absl::FunctionRef<int()> kernel);

  // `visit` runs under the descriptor table's lock.
  void ForEachMember(absl::FunctionRef<void(EpollMember&)> visit);

  // From now on the set is used by code that knows only the kernel's members.
  void PinMembers(Reason reason);
  // From now on poll, select or another set may wait on this set's descriptor.
  void MarkNested();
  // Call before any wait that might include a nested set.
  static void RefreshNested() {
    if (nested_sets_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      RefreshEach();
    }
  }

 private:
  static void RefreshEach();
  void ForEachSocket(absl::FunctionRef<void(Socket&)> visit);
  // After a fork, another process may have a lease on a member.
  void ClaimMembersIfNeeded() {
    if (needs_claim_) [[unlikely]] {
      ClaimMembers();
    }
  }
  void ClaimMembers();
  // Those of one socket, or of all if `only` is null.
  void ConfirmMembers(const Socket* only);
  // Returns false if either descriptor has been closed.
  bool AddMember(int set_fd, int fd, Socket& socket);

  // Every set that has ever been nested. None leaves, since none is freed.
  static inline constinit std::atomic<EpollSet*> nested_sets_{nullptr};
  EpollSet* next_nested_ = nullptr;
  std::atomic<bool> listed_{false};

  Relaxed<bool> needs_claim_;
  EpollWaiter::Pacing pacing_;
  EpollCore core_;
  EpollMember::Table members_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_SET_H_
