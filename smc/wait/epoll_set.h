// One of the application's epoll sets.
//
// The descriptor stays a real epoll instance. A socket with a lease is taken
// out of it and served from a ready list here, and goes back at hand-back. In
// its place the kernel's set holds the completion channels of its links, and an
// eventfd; their events carry a tag, and never reach the application.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_SET_H_
#define SMCSOCK_SMC_WAIT_EPOLL_SET_H_

#include <sys/epoll.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "smc/ring/event_source.h"
#include "smc/socket/fd_table.h"
#include "smc/socket/socket.h"

namespace smcsock {

class EpollMember;

class EpollSet final : public Tracked {
 public:
  static constexpr Kind kKind = Kind::kEpollSet;

  EpollSet() : Tracked(kKind) {}

  // Life, driven by the descriptor table's owner and under its lock.
  void Open(int fd) { fd_ = fd; }
  void Retire();
  void MoveTo(int fd);
  void BeforeFork() { needs_claim_ = true; }
  void ResetAfterFork();
  int fd() const { return fd_; }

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

  // From now on the set is used by code that knows only the kernel's members.
  void PinMembers(Reason reason);
  // Somebody waits on this set's descriptor. From now on the progress thread
  // polls its links, and the eventfd is readable while a member is ready.
  void MarkNested();
  // Before any wait that might include a nested set.
  static void RefreshNested() {
    if (nested_sets_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      RefreshEach();
    }
  }

  // Removes our own events from what the kernel returned. Returns the count.
  static int DropTagged(std::span<epoll_event> events);

 private:
  friend class EpollMember;

  struct LinkUse {
    EventSource link;
    int members = 0;
    bool hot = false;  // Polled by waiters. Otherwise it is kept armed.
  };

  // One call of Wait.
  struct Request {
    std::span<epoll_event> events;
    const sigset_t* mask;
    uint32_t generation;
  };

  static void RefreshEach();
  void ForEachSocket(absl::FunctionRef<void(Socket&)> visit);
  void ClaimMembers();
  bool ClosedSince(const Request& request) const {
    return generation() != request.generation;
  }
  // The kernel's set, or -1 once it has been closed.
  int KernelSet(const Request& request) const;
  int WaitWithRings(const Request& request, Nanos timeout);
  // Runs a kernel wait that can return `room` events.
  template <typename Call>
  int AskKernel(size_t room, Call call) {
    const uint64_t armings = armings_;
    const auto count = static_cast<int>(call());
    if (count >= 0 && static_cast<size_t>(count) < room) {
      armings_reported_ = armings;
    }
    return count;
  }
  int Gather(const Request& request, bool ask_kernel);
  int Sleep(const Request& request, Nanos deadline);
  // Adds ready members to the `count` events that the kernel gave.
  int TopUp(const Request& request, int count, uint32_t adoptions_before);
  // Acts on our own events, and removes them.
  int Digest(std::span<epoll_event> events);
  // Returns whether a member may be ready.
  bool PollHotLinks();
  void CoolLinks();
  void AfterWait();

  // These need mutex_.
  [[nodiscard]] bool AddLink(const EventSource& link);
  void RemoveLink(const EventSource& link);
  void Enqueue(EpollMember& member);
  void Dequeue(EpollMember& member);
  int Collect(std::span<epoll_event> events);
  void Signal();
  void Silence();
  // Makes the eventfd of a nested set true.
  void Synchronise();

  // Sets stay on this list for good, since their memory does.
  static inline constinit std::atomic<EpollSet*> nested_sets_{nullptr};
  EpollSet* next_nested_ = nullptr;
  bool listed_ = false;

  Relaxed<int> fd_;
  Relaxed<bool> needs_claim_;
  Relaxed<bool> nested_;
  std::atomic<int> adopted_{0};  // Members with a lease.
  std::atomic<uint32_t> adoptions_{0};
  std::atomic<int> sleepers_{0};  // Threads inside the kernel's wait.
  Relaxed<Nanos> kernel_due_;     // By RoughNow().
  Relaxed<bool> rings_first_;
  // See EpollMember::NoteArming. The kernel has had room to report so many.
  std::atomic<uint64_t> armings_{0};
  Relaxed<uint64_t> armings_reported_;
  EpollMember* members_ = nullptr;  // Under the descriptor table's lock.

  Mutex mutex_{LockRank::kEpollSet};
  EpollMember* ready_head_ = nullptr;
  EpollMember* ready_tail_ = nullptr;
  std::map<int, LinkUse> links_;  // By channel descriptor.
  std::vector<LinkUse*> hot_;
  PrivateFd alarm_;
  bool signalled_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_SET_H_
