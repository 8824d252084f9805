#include "smc/wait/epoll_set.h"

#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

#include "base/signal_deferral.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/sharing.h"
#include "smc/wait/epoll_tag.h"

namespace smcsock {

void EpollSet::Retire() {
  while (!members_.empty()) {
    EpollMember& member = *members_.begin()->second;
    WatchList& watchers = member.socket().watchers();
    const Lock lock(watchers.mutex());
    // Another process, or a sleeping thread, may still have the set.
    member.Return();
    watchers.Remove(member);
    member.Destroy();
  }
  core_.Retire();
  needs_claim_ = false;
  NextGeneration();
}

void EpollSet::ResetAfterFork() {
  core_.ResetAfterFork();
  for (const auto& [key, member] : members_) member->ResetAfterFork();
}

int EpollSet::Control(int set_fd, int operation, int fd, Socket& socket,
                      const epoll_event* event) {
  Claim(socket);
  for (;;) {
    const SignalDeferral deferral;
    bool known = false;
    bool inherited = false;
    {
      const Lock watchers(socket.watchers().mutex());
      const Lock lock(core_.mutex());
      if (FdTable::Get(set_fd) != this) return -EBADF;
      const auto found = members_.find({&socket, fd});
      known = found != members_.end();
      inherited = known && found->second->TakeInherited();
      if (known && !inherited) {
        const auto result = found->second->Control(operation, event);
        if (result) return *result;
      }
    }
    if (inherited) {
      // The parent cannot see the change, so only the kernel may serve it.
      Pin(socket, Reason::kShared, /*everywhere=*/true,
          Socket::Need::kEndLazily);
      ConfirmMembers(&socket);
    } else if (known) {
      FinishHandBack(socket, Socket::Need::kEndNow, Reason::kNoDescriptors,
                     Now());
    } else if (!AddMember(set_fd, fd, socket)) {
      return -EBADF;
    }
  }
}

bool EpollSet::AddMember(int set_fd, int fd, Socket& socket) {
  const Lock table(FdTable::mutex());
  if (FdTable::Get(fd) != &socket || FdTable::Get(set_fd) != this) return false;
  if (members_.contains({&socket, fd})) return true;
  const Lock watchers(socket.watchers().mutex());
  auto member = std::make_unique<EpollMember>(core_, members_, socket, fd);
  const Lock lock(core_.mutex());
  members_[{&socket, fd}] = std::move(member);
  return true;
}

int EpollSet::Wait(int set_fd, std::span<epoll_event> events, Nanos timeout,
                   const sigset_t* mask, absl::FunctionRef<int()> kernel) {
  // It notes the generation, which has to come before the check.
  EpollWaiter waiter(*this, core_, pacing_, events, mask);
  if (FdTable::Get(set_fd) != this) [[unlikely]] {
    const int count = kernel();
    return count > 0 ? epoll_tag::RemoveOurs(events.first(count)) : count;
  }
  ClaimMembersIfNeeded();
  return waiter.Run(timeout, kernel);
}

void EpollSet::ForEachMember(absl::FunctionRef<void(EpollMember&)> visit) {
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  for (const auto& [key, member] : members_) visit(*member);
}

void EpollSet::ForEachSocket(absl::FunctionRef<void(Socket&)> visit) {
  std::vector<SocketRef> sockets;
  {
    const SignalDeferral deferral;
    const Lock lock(FdTable::mutex());
    sockets.reserve(members_.size());
    for (const auto& [key, member] : members_) {
      sockets.emplace_back(member->socket());
    }
  }
  for (const SocketRef& ref : sockets) {
    if (ref.valid()) visit(*ref.socket);
  }
}

void EpollSet::ClaimMembers() {
  needs_claim_ = false;
  ForEachSocket([](Socket& socket) { Claim(socket); });
  ConfirmMembers(nullptr);
}

void EpollSet::ConfirmMembers(const Socket* only) {
  const SignalDeferral deferral;
  const Lock table(FdTable::mutex());
  for (const auto& [key, member] : members_) {
    if (only != nullptr && key.first != only) continue;
    const Lock lock(member->socket().watchers().mutex());
    member->Confirm();
  }
}

void EpollSet::PinMembers(Reason reason) {
  ForEachSocket([reason](Socket& socket) { Pin(socket, reason, false); });
  const SignalDeferral deferral;
  const Lock table(FdTable::mutex());
  for (const auto& [key, member] : members_) {
    const Lock lock(member->socket().watchers().mutex());
    member->ShowToKernel();
  }
}

void EpollSet::MarkNested() {
  if (core_.nested()) return;
  const SignalDeferral deferral;
  core_.MarkNested();
  if (listed_.exchange(true)) return;
  next_nested_ = nested_sets_;
  while (!nested_sets_.compare_exchange_weak(next_nested_, this)) {
  }
}

void EpollSet::RefreshEach() {
  for (EpollSet* set = nested_sets_; set != nullptr; set = set->next_nested_) {
    if (!set->core_.nested()) continue;
    set->ClaimMembersIfNeeded();
    if (!set->core_.serving()) continue;
    const SignalDeferral deferral;
    set->core_.Refresh();
  }
}

}  // namespace smcsock
