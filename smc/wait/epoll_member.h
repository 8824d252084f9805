// A socket's registration in an epoll set. It moves between the kernel's set
// and the ready list as the socket's leases begin and end.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_MEMBER_H_
#define SMCSOCK_SMC_WAIT_EPOLL_MEMBER_H_

#include <sys/epoll.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/mutex.h"
#include "smc/lease/lease.h"
#include "smc/lease/watch_list.h"
#include "smc/socket/socket.h"
#include "smc/wait/epoll_core.h"
#include "smc/wait/epoll_trigger.h"

namespace smcsock {

// It lasts until the socket or the set is closed, so that deleting and adding
// it again, as some event loops do for every request, allocates nothing.
class EpollMember final : public Registration, private EpollCore::Member {
 public:
  // The kernel, too, knows a registration by its file and its number.
  using Key = std::pair<const Socket*, int>;
  struct KeyHash {
    size_t operator()(const Key& key) const noexcept { return key.second; }
  };
  // A set's members. Changing it takes the descriptor table's lock and the
  // set's, so either is enough to read it.
  using Table = std::unordered_map<Key, std::unique_ptr<EpollMember>, KeyHash>;

  // Under the descriptor table's lock and the WatchList's. The caller puts it
  // in `table`, and Destroy takes it out.
  EpollMember(EpollCore& core, Table& table, Socket& socket, int fd);

  void OnNews(uint32_t news) override;
  bool Adopt(Lease& lease) override;
  void Return() override;
  bool Uses(int fd) const override { return registered_ && fd == fd_; }
  bool HasSleepers() const override;
  void Destroy() override;

  Socket& socket() const { return socket_; }
  // Under the WatchList's lock and the set's. Returns 0 or -errno; null if the
  // socket has a lease that the set cannot serve.
  std::optional<int> Control(int operation, const epoll_event* event);
  // Under the WatchList's lock, when there is no lease. Makes sure that the
  // kernel's set has it, for code that does not come through us.
  void ShowToKernel();
  // What its events carry, while it is registered.
  std::optional<uint64_t> Data();
  // After an event of the kernel's that the application has not been given.
  void RestoreOneShot();
  void ResetAfterFork();
  // Under the WatchList's lock, once a fork child has claimed the socket and is
  // about to use the set. Makes up for an owner that did not put it back.
  void Confirm();
  // Whether it was registered before a fork, so that our parent has it too.
  // Only the first call says so, and the caller then pins the socket.
  bool TakeInherited() {
    changes_parents_ |= inherited_;
    return std::exchange(inherited_, false);
  }

 private:
  uint32_t Pending() override;
  bool Report(uint32_t pending, epoll_event& out) override;
  bool RetryKernel() override;

  // Whether a relative may be using the socket while our lease ends.
  bool SharesEndingLease() const {
    return lease_ != nullptr && lease_->tx_ended() && socket_.shared();
  }
  bool DeletedByRelative() const;
  int Validate(int operation, const epoll_event* event) const;
  int ControlKernel(int operation, const epoll_event* event);
  // Returns false if the kernel has no room for it.
  bool AddToKernel() ABSL_EXCLUSIVE_LOCKS_REQUIRED(core_.mutex());
  bool TakeFromKernel(Lease& lease)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(core_.mutex());
  void LeaveLease() ABSL_EXCLUSIVE_LOCKS_REQUIRED(core_.mutex());
  void EndRefusal() ABSL_EXCLUSIVE_LOCKS_REQUIRED(core_.mutex());
  void NoteKernelEdge() ABSL_EXCLUSIVE_LOCKS_REQUIRED(core_.mutex());
  bool KernelReportedWritable() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(core_.mutex());
  uint64_t Traffic() const;

  EpollCore& core_;
  Table& table_;
  Socket& socket_;
  const int fd_;

  // These change under both the WatchList's lock and the set's, as does the
  // trigger's event. The rest of the trigger needs the set's lock.
  Lease* lease_ = nullptr;   // Set while the ready list serves its lease.
  bool registered_ = false;  // As the application sees it.
  bool inherited_ = false;
  bool changes_parents_ = false;  // Since TakeInherited said so.
  // The kernel's set may hold a relative's older copy of it.
  bool changed_while_shared_ = false;
  bool unconfirmed_ = false;
  bool armed_at_fork_ = false;  // While the parent's lease served it.
  EpollTrigger trigger_;

  bool in_kernel_ ABSL_GUARDED_BY(core_.mutex()) = false;
  // The writable edge that the kernel had when this was last armed, or 0.
  uint64_t kernel_edge_ ABSL_GUARDED_BY(core_.mutex()) = 0;
  // See EpollCore::AddRefused. It changes under the set's lock.
  Relaxed<bool> refused_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_MEMBER_H_
