// Where the members of an epoll set meet the threads that wait on it. It holds
// the set's lock, and decides when those threads must be woken.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_CORE_H_
#define SMCSOCK_SMC_WAIT_EPOLL_CORE_H_

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "smc/ring/event_source.h"
#include "smc/socket/socket.h"
#include "smc/wait/epoll_alarm.h"
#include "smc/wait/epoll_sources.h"
#include "smc/wait/kernel_edges.h"
#include "smc/wait/ready_list.h"
#include "smc/wait/sleeper_count.h"

namespace smcsock {

// Call it inside a SignalDeferral. A method without an annotation takes the
// lock if it needs it.
class EpollCore {
 public:
  // Its methods are called under the lock.
  class Member : public ReadyList::Entry {
   public:
    // For a refused member. Returns whether it no longer needs us.
    virtual bool RetryKernel() = 0;

   protected:
    ~Member() = default;
  };

  Mutex& mutex() ABSL_LOCK_RETURNED(mutex_) { return mutex_; }
  // The kernel's set.
  int fd() const { return fd_; }
  // Whether something else waits on that descriptor. The progress thread then
  // polls the sources, and the alarm is signalled while a member is ready.
  bool nested() const { return nested_; }
  // Whether any member is served by us and not by the kernel.
  bool serving() const { return served_ != 0; }
  bool has_refused() const { return has_refused_; }
  // It changes whenever we take a member over from the kernel.
  uint32_t adoptions() const { return adoptions_; }
  // It changes whenever a member moves either way.
  uint32_t moves() const { return adoptions_ + returns_; }
  SleeperCount& sleepers() { return sleepers_; }
  KernelEdges& kernel_edges() { return kernel_edges_; }

  void SetFd(int fd);
  void MarkNested();
  // The set has been closed, and has no members.
  void Retire() { nested_ = false; }
  void ResetAfterFork();

  // For members.

  // A member starts or stops being served from this source.
  [[nodiscard]] bool AddSource(const EventSource& source)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveSource(const EventSource& source)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The kernel had no room to take a member back. Waiters then look at it
  // themselves, and offer it to the kernel again. Add it before its source is
  // removed, so that the alarm stays open.
  void AddRefused(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveRefused(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The member may have something to report.
  void Enqueue(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (nested_ && member.Pending() == 0) return;
    ready_.Add(member);
    if (nested_ || sleepers_.any()) alarm_.Signal();
  }
  // The same after news, each piece of which is an edge for an outer set.
  void EnqueueNews(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Dequeue(Member& member) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ready_.Remove(member);
  }

  // The socket's lease has steps to take, and the progress thread is not woken
  // for them.
  void NoteAlert(Socket& socket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (alerts_ == alerted_.size()) return;  // It waits for its tick.
    alerted_[alerts_] = &socket;
    alerts_ += 1;
  }

  // For waiters.

  // Takes those steps. Returns whether there were any.
  bool ServeAlerts() { return alerts_ != 0 && ServeEachAlert(); }
  // Returns whether a member may be ready. `thorough` also looks for deaths
  // behind the armed sources.
  bool PollSources(bool thorough);
  EpollSources::List FewPolledSources() {
    const Lock lock(mutex_);
    return sources_.FewPolled();
  }
  // Afterwards an arrival ends a wait in the kernel.
  void ArmSources();
  void CheckRefused() {
    if (has_refused_) [[unlikely]] {
      CheckEachRefused();
    }
  }
  // Acts on our own events among the kernel's, and removes them. Returns the
  // count of the rest. It opens its own SignalDeferral.
  int TakeOwnEvents(std::span<epoll_event> events);
  int Collect(std::span<epoll_event> events)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false if a source still has to be armed.
  bool PrepareToSleep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A waiter that leaves must not have others depend on its polling. It opens
  // its own SignalDeferral.
  void AfterWait();
  // For a nested set, before a wait on an outer one.
  void Refresh();

 private:
  void CheckEachRefused();
  bool ServeEachAlert();
  void StopServingOne() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has the alarm say whether a member is ready.
  void UpdateAlarm() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These change under the lock, and are also read without it.
  Relaxed<int> fd_;
  Relaxed<bool> nested_;
  Relaxed<bool> has_refused_;
  Relaxed<size_t> alerts_;
  std::atomic<int> served_{0};
  std::atomic<uint32_t> adoptions_{0};
  std::atomic<uint32_t> returns_{0};

  SleeperCount sleepers_;
  KernelEdges kernel_edges_;

  Mutex mutex_{LockRank::kEpollSet};
  ReadyList ready_ ABSL_GUARDED_BY(mutex_);
  EpollSources sources_ ABSL_GUARDED_BY(mutex_);
  EpollAlarm alarm_ ABSL_GUARDED_BY(mutex_);  // Open while we serve a member.
  std::vector<Member*> refused_ ABSL_GUARDED_BY(mutex_);
  std::array<Socket*, 64> alerted_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_CORE_H_
