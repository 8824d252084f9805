// An epoll set's members, links and ready list. Waiting is in epoll_wait.cc.

#include "smc/wait/epoll_set.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/wait/epoll_member.h"
#include "smc/wait/epoll_tag.h"

namespace smcsock {
namespace {

bool AddTagged(int set, int fd) {
  const epoll_event event = epoll_tag::For(fd);
  return sys::Call(SYS_epoll_ctl, set, EPOLL_CTL_ADD, fd, &event) == 0;
}

void RemoveTagged(int set, int fd) {
  sys::Call(SYS_epoll_ctl, set, EPOLL_CTL_DEL, fd, nullptr);
}

}  // namespace

void EpollSet::Retire() {
  while (members_ != nullptr) {
    WatchList& watchers = members_->socket().watchers();
    const Lock lock(watchers.mutex());
    // Another process, or a sleeping thread, may still have the set.
    members_->Return();
    watchers.Remove(*members_);
    members_->Destroy();
  }
  nested_ = false;
  needs_claim_ = false;
  NextGeneration();
}

void EpollSet::MoveTo(int fd) {
  const Lock lock(mutex_);
  fd_ = fd;
}

void EpollSet::ResetAfterFork() {
  mutex_.ResetAfterFork();
  // These are the parent's, and may be half changed.
  std::construct_at(&links_);
  std::construct_at(&hot_);
  std::construct_at(&alarm_);
  ready_head_ = ready_tail_ = nullptr;
  signalled_ = false;
  adopted_ = 0;
  sleepers_ = 0;
  for (EpollMember* m = members_; m != nullptr; m = m->next_member) {
    m->ResetAfterFork();
  }
}

void EpollSet::ForEachSocket(absl::FunctionRef<void(Socket&)> visit) {
  std::vector<SocketRef> sockets;
  {
    const SignalDeferral deferral;
    const Lock lock(FdTable::mutex());
    for (EpollMember* m = members_; m != nullptr; m = m->next_member) {
      sockets.emplace_back(m->socket());
    }
  }
  for (const SocketRef& ref : sockets) {
    if (ref.valid()) visit(*ref.socket);
  }
}

void EpollSet::ClaimMembers() {
  needs_claim_ = false;
  ForEachSocket([](Socket& socket) { socket.Claim(); });
}

void EpollSet::PinMembers(Reason reason) {
  ForEachSocket([reason](Socket& socket) { socket.Pin(reason, false); });
  const SignalDeferral deferral;
  const Lock table(FdTable::mutex());
  for (EpollMember* m = members_; m != nullptr; m = m->next_member) {
    const Lock lock(m->socket().watchers().mutex());
    m->Unpark();
  }
}

int EpollSet::Control(int set_fd, int operation, int fd, Socket& socket,
                      const epoll_event* event) {
  socket.Claim();
  WatchList& watchers = socket.watchers();
  const auto find = [&] {
    return static_cast<EpollMember*>(watchers.Find([&](Registration& r) {
      return static_cast<EpollMember&>(r).Is(*this, fd);
    }));
  };
  for (;;) {
    const SignalDeferral deferral;
    bool known = false;
    bool inherited = false;
    {
      const Lock lock(watchers.mutex());
      if (FdTable::Get(set_fd) != this) return -EBADF;
      if (EpollMember* member = find()) {
        inherited = member->TakeInherited();
        if (const auto result =
                inherited ? std::nullopt : member->Control(operation, event))
          return *result;
        known = true;
      }
    }
    if (inherited) {
      // The parent cannot see the change, so only the kernel may serve it.
      socket.Pin(Reason::kShared, /*everywhere=*/true);
      continue;
    }
    if (known) {
      socket.HandBack(Socket::Need::kEndNow, Reason::kNoDescriptors);
      continue;
    }
    const Lock table(FdTable::mutex());
    if (FdTable::Get(fd) != &socket || FdTable::Get(set_fd) != this)
      return -EBADF;
    const Lock lock(watchers.mutex());
    if (find() == nullptr) new EpollMember(*this, socket, fd);
  }
}

bool EpollSet::AddLink(const EventSource& link) {
  if (!alarm_) {
    alarm_ = PrivateFd::Open(
        [] { return sys::Call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK); });
    if (!alarm_ || !AddTagged(fd_, alarm_.get())) {
      alarm_.Reset();
      return false;
    }
  }
  LinkUse& use = links_.try_emplace(link.fd(), LinkUse{link}).first->second;
  ++adopted_;
  ++adoptions_;
  if (use.members++ > 0) return true;
  use.hot = true;
  hot_.push_back(&use);
  if (nested_) {
    link.PollInBackground();
  } else if (!AddTagged(fd_, link.fd())) {
    RemoveLink(link);
    return false;
  } else if (sleepers_ != 0) {
    Signal();  // The link is not armed yet.
  }
  return true;
}

void EpollSet::RemoveLink(const EventSource& link) {
  const auto use = links_.find(link.fd());
  if (--use->second.members == 0) {
    if (!nested_) RemoveTagged(fd_, link.fd());
    if (!use->second.hot) use->second.link.RemoveSleeper();
    std::erase(hot_, &use->second);
    links_.erase(use);
  }
  if (--adopted_ != 0) return;
  RemoveTagged(fd_, alarm_.get());
  alarm_.Reset();
  signalled_ = false;
}

void EpollSet::Enqueue(EpollMember& member) {
  if (nested_ && member.Pending() == 0) return;
  if (!std::exchange(member.queued, true)) {
    member.next_ready = nullptr;
    member.previous_ready = std::exchange(ready_tail_, &member);
    (member.previous_ready != nullptr ? member.previous_ready->next_ready
                                      : ready_head_) = &member;
  }
  if (nested_ || sleepers_.load(std::memory_order_relaxed) != 0) Signal();
}

void EpollSet::Dequeue(EpollMember& member) {
  if (!std::exchange(member.queued, false)) return;
  (member.previous_ready != nullptr ? member.previous_ready->next_ready
                                    : ready_head_) = member.next_ready;
  (member.next_ready != nullptr ? member.next_ready->previous_ready
                                : ready_tail_) = member.previous_ready;
}

int EpollSet::Collect(std::span<epoll_event> events) {
  size_t count = 0;
  const EpollMember* const last = ready_tail_;
  for (bool more = last != nullptr; more && count < events.size();) {
    EpollMember& member = *ready_head_;
    more = &member != last;
    Dequeue(member);
    const uint32_t pending = member.Pending();
    // A level-triggered member goes to the back, so that all get their turn.
    if (pending != 0 && member.Report(pending, events[count++]))
      Enqueue(member);
  }
  return static_cast<int>(count);
}

void EpollSet::Signal() {
  if (!alarm_ || std::exchange(signalled_, true)) return;
  const uint64_t one = 1;
  sys::Call(SYS_write, alarm_.get(), &one, sizeof one);
}

void EpollSet::Silence() {
  if (!std::exchange(signalled_, false)) return;
  uint64_t count = 0;
  sys::Call(SYS_read, alarm_.get(), &count, sizeof count);
}

void EpollSet::Synchronise() {
  while (ready_head_ != nullptr && ready_head_->Pending() == 0) {
    Dequeue(*ready_head_);
  }
  if (ready_head_ != nullptr) return Signal();
  Silence();
}

void EpollSet::MarkNested() {
  if (nested_) return;
  const SignalDeferral deferral;
  const Lock lock(mutex_);
  if (nested_) return;
  nested_ = true;
  for (auto& [channel, use] : links_) {
    RemoveTagged(fd_, channel);
    use.link.PollInBackground();
    if (std::exchange(use.hot, true)) continue;
    use.link.RemoveSleeper();
    hot_.push_back(&use);
  }
  Synchronise();
  if (std::exchange(listed_, true)) return;
  next_nested_ = nested_sets_;
  while (!nested_sets_.compare_exchange_weak(next_nested_, this)) {
  }
}

void EpollSet::RefreshEach() {
  for (EpollSet* set = nested_sets_; set != nullptr; set = set->next_nested_) {
    if (!set->nested_) continue;
    if (set->needs_claim_) set->ClaimMembers();
    if (set->adopted_ == 0) continue;
    const SignalDeferral deferral;
    set->PollHotLinks();
    const Lock lock(set->mutex_);
    set->Synchronise();
  }
}

}  // namespace smcsock
