// A socket's registration in an epoll set. Internal to EpollSet.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_MEMBER_H_
#define SMCSOCK_SMC_WAIT_EPOLL_MEMBER_H_

#include <sys/epoll.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "smc/socket/lease.h"
#include "smc/socket/socket.h"
#include "smc/socket/watch_list.h"

namespace smcsock {

class EpollSet;

// It lasts until the socket or the set is closed, so that deleting and adding
// it again, as some event loops do for every request, allocates nothing. Its
// fields change under both the WatchList's lock and the set's.
class EpollMember final : public Registration {
 public:
  // Under the descriptor table's lock and the WatchList's.
  EpollMember(EpollSet& set, Socket& socket, int fd);

  void OnNews(uint32_t news) override;
  bool Adopt(Lease& lease) override;
  void Return() override;
  bool Uses(int fd) const override { return registered_ && fd == fd_; }
  bool HasSleepers() const override;
  void Destroy() override;

  bool Is(const EpollSet& set, int fd) const {
    return &set_ == &set && fd_ == fd;
  }
  Socket& socket() const { return socket_; }
  // Under the WatchList's lock. Returns 0 or -errno; null if the socket has a
  // lease that the set cannot serve.
  std::optional<int> Control(int operation, const epoll_event* event);
  // Under the same lock. Puts a spent one-shot back in the kernel's set.
  void Unpark();
  void ResetAfterFork();
  // Whether our parent has its own idea of this registration. True once.
  bool TakeInherited() { return std::exchange(inherited_, false); }

  // Under the set's lock.
  // What it would report now.
  uint32_t Pending();
  // Fills in `out`. Returns whether it stays on the ready list.
  bool Report(uint32_t pending, epoll_event& out);

  // The set's lists.
  EpollMember* previous_member = nullptr;
  EpollMember* next_member = nullptr;
  EpollMember* previous_ready = nullptr;
  EpollMember* next_ready = nullptr;
  bool queued = false;

 private:
  int Validate(int operation, const epoll_event* event) const;
  int ControlKernel(int operation, const epoll_event* event);
  bool AdoptLocked(Lease& lease);
  void Disown();
  void NoteArming();
  bool KernelReportedWritable() const;
  uint64_t Traffic() const;

  EpollSet& set_;
  Socket& socket_;
  const int fd_;
  epoll_event event_{};
  Lease* lease_ = nullptr;   // Set while adopted.
  bool registered_ = false;  // As the application sees it.
  bool in_kernel_ = false;
  bool inherited_ = false;
  bool fired_ = false;  // One-shot, and reported by us.
  // An upgrade must not look like an edge. So an edge-triggered member that was
  // reported writable remembers the traffic until then, and stays silent about
  // that as long as there has been no more.
  std::optional<uint64_t> writable_at_;
  // Which of the set's armings gave the kernel such an edge to report, or 0.
  uint64_t arming_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_MEMBER_H_
