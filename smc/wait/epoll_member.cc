#include "smc/wait/epoll_member.h"

#include <cerrno>
#include <utility>

#include "base/settings.h"
#include "base/sys.h"
#include "smc/state/publisher.h"
#include "smc/tcp/tcp.h"
#include "smc/wait/epoll_set.h"

namespace smcsock {
namespace {

constexpr uint32_t kAllowedWithExclusive = EPOLLIN | EPOLLOUT | EPOLLERR |
                                           EPOLLHUP | EPOLLWAKEUP | EPOLLET |
                                           EPOLLEXCLUSIVE;

}  // namespace

EpollMember::EpollMember(EpollSet& set, Socket& socket, int fd)
    : set_(set), socket_(socket), fd_(fd) {
  next_member = std::exchange(set.members_, this);
  if (next_member != nullptr) next_member->previous_member = this;
  socket.watchers().Add(*this);
}

void EpollMember::Destroy() {
  {
    const Lock lock(set_.mutex_);
    Disown();
  }
  (previous_member != nullptr ? previous_member->next_member : set_.members_) =
      next_member;
  if (next_member != nullptr) next_member->previous_member = previous_member;
  delete this;
}

bool EpollMember::HasSleepers() const {
  return registered_ && set_.sleepers_ != 0;
}

void EpollMember::OnNews(uint32_t news) {
  if (lease_ == nullptr || !registered_) return;
  const uint32_t events = event_.events;
  if ((news & RingPair::kState) != 0 ||
      ((news & RingPair::kData) != 0 && (events & kReadable) != 0) ||
      ((news & RingPair::kRoom) != 0 && (events & kWritable) != 0)) {
    const Lock lock(set_.mutex_);
    if ((news & RingPair::kRoom) != 0) writable_at_.reset();
    const bool was_signalled = set_.signalled_;
    set_.Enqueue(*this);
    // An edge-triggered outer set needs a new edge for each arrival.
    if (set_.nested_ && was_signalled && queued) {
      set_.signalled_ = false;
      set_.Signal();
    }
  }
}

bool EpollMember::Adopt(Lease& lease) {
  if (lease_ != nullptr || !registered_) return true;
  // Only the kernel knows whether it has fired, until it is armed again.
  if (in_kernel_ && (event_.events & EPOLLONESHOT) != 0) return false;
  const Lock lock(set_.mutex_);
  const bool reported = KernelReportedWritable();
  if (!AdoptLocked(lease)) return false;
  // The kernel may have had an edge waiting.
  if (reported) writable_at_ = 0;
  set_.Enqueue(*this);
  return true;
}

// Only the eager policy upgrades a connection that has had no traffic. After
// any, there is no telling what the kernel has reported.
void EpollMember::NoteArming() {
  const bool edge = lease_ == nullptr && registered_ &&
                    (event_.events & EPOLLET) != 0 &&
                    (event_.events & kWritable) != 0 &&
                    settings().upgrade == UpgradePolicy::kEager &&
                    Traffic() == 0 && sys::PollNow(fd_, POLLOUT) == POLLOUT;
  arming_ = edge ? ++set_.armings_ : 0;
  writable_at_.reset();
}

bool EpollMember::KernelReportedWritable() const {
  return arming_ != 0 && arming_ <= set_.armings_reported_ &&
         tcp::WriteOffset(fd_, socket_.role() == Socket::Role::kOpener) == 0U;
}

uint64_t EpollMember::Traffic() const {
  const auto sum = [](const state::Traffic& traffic) {
    return state::Get(traffic.tcp_bytes) + state::Get(traffic.shm_bytes) +
           state::Get(traffic.rdma_bytes);
  };
  const state::Connection& record = socket_.record();
  return sum(record.sent.traffic) + sum(record.received.traffic);
}

bool EpollMember::AdoptLocked(Lease& lease) {
  if (!set_.AddLink(lease.events())) return false;
  lease_ = &lease;
  // It is missing if a process that shares the set has deleted it.
  if (std::exchange(in_kernel_, false) &&
      ControlKernel(EPOLL_CTL_DEL, nullptr) == -ENOENT) {
    registered_ = false;
  }
  return true;
}

void EpollMember::Return() {
  if (lease_ == nullptr) return;
  const Lock lock(set_.mutex_);
  // A spent one-shot stays out: added with no events, it would report hang-ups.
  in_kernel_ = registered_ && !fired_;
  if (in_kernel_) ControlKernel(EPOLL_CTL_ADD, &event_);
  Disown();
}

void EpollMember::Unpark() {
  const Lock lock(set_.mutex_);
  // The parent may have deleted an inherited one since.
  if (!registered_ || in_kernel_ || lease_ != nullptr || inherited_) return;
  const epoll_event spent{EPOLLONESHOT, event_.data};
  ControlKernel(EPOLL_CTL_ADD, &spent);
  in_kernel_ = true;
}

void EpollMember::Disown() {
  if (lease_ == nullptr) return;
  writable_at_.reset();
  arming_ = 0;
  set_.Dequeue(*this);
  set_.RemoveLink(std::exchange(lease_, nullptr)->events());
}

void EpollMember::ResetAfterFork() {
  // The parent puts it back when we claim the socket.
  if (std::exchange(lease_, nullptr) != nullptr)
    in_kernel_ = registered_ && !fired_;
  queued = false;
  writable_at_.reset();
  arming_ = 0;
  inherited_ = registered_;
}

int EpollMember::ControlKernel(int operation, const epoll_event* event) {
  return static_cast<int>(
      sys::Call(SYS_epoll_ctl, set_.fd(), operation, fd_, event));
}

// The kernel's checks, in the kernel's order.
int EpollMember::Validate(int operation, const epoll_event* event) const {
  if (operation == EPOLL_CTL_DEL) return registered_ ? 0 : -ENOENT;
  if (event == nullptr) return -EFAULT;
  if ((event->events & EPOLLEXCLUSIVE) != 0 &&
      (operation == EPOLL_CTL_MOD ||
       (event->events & ~kAllowedWithExclusive) != 0)) {
    return -EINVAL;
  }
  if (operation == EPOLL_CTL_ADD) return registered_ ? -EEXIST : 0;
  if (operation != EPOLL_CTL_MOD) return -EINVAL;
  if (!registered_) return -ENOENT;
  return (event_.events & EPOLLEXCLUSIVE) != 0 ? -EINVAL : 0;
}

std::optional<int> EpollMember::Control(int operation,
                                        const epoll_event* event) {
  Lease* lease = socket_.watchers().lease();
  const bool deleting = operation == EPOLL_CTL_DEL;
  const Lock lock(set_.mutex_);
  const bool parked = registered_ && !in_kernel_;
  int result = lease != nullptr || parked ? Validate(operation, event) : 0;
  if (result != 0) return result;
  if (lease != nullptr && lease_ == nullptr && !deleting &&
      !AdoptLocked(*lease)) {
    return std::nullopt;
  }
  if (lease_ == nullptr) {
    // A process that shares the set may have put a parked member back.
    result = ControlKernel(operation, event);
    if (parked && result == -ENOENT) {
      result = deleting ? 0 : ControlKernel(EPOLL_CTL_ADD, event);
    }
    if (result != 0) return result;
    in_kernel_ = !deleting;
  }
  registered_ = !deleting;
  fired_ = false;
  if (!deleting) event_ = *event;
  NoteArming();
  if (lease_ != nullptr && !deleting) set_.Enqueue(*this);
  return 0;
}

uint32_t EpollMember::Pending() {
  if (!registered_ || fired_) return 0;
  const uint32_t wanted = event_.events | kAlwaysReported;
  // Off the ready list, only a CDC brings the member back.
  if ((wanted & EPOLLET) == 0 && !set_.nested_) {
    const bool following = lease_->following();
    const uint32_t pending = lease_->Readiness() & wanted;
    if (pending != 0 || !following) return pending;
  }
  lease_->ExpectCdc();
  const uint32_t pending = lease_->Readiness() & wanted;
  if ((pending & kWritable) == 0) writable_at_.reset();
  const bool old_news = writable_at_ && (pending & ~kWritable) == 0 &&
                        !lease_->tx_ended() && *writable_at_ == Traffic();
  return old_news ? 0 : pending;
}

bool EpollMember::Report(uint32_t pending, epoll_event& out) {
  out = {pending, event_.data};
  if ((event_.events & EPOLLET) != 0 && (pending & kWritable) != 0) {
    writable_at_ = Traffic();
  }
  fired_ = (event_.events & EPOLLONESHOT) != 0;
  return (event_.events & (EPOLLET | EPOLLONESHOT)) == 0;
}

}  // namespace smcsock
