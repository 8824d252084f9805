// The API's poller: an EpollSet.

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/api/handles.h"
#include "smc/process/descriptors.h"
#include "smc/wait/epoll_set.h"

namespace smcsock::api {
namespace {

constexpr uint32_t kConditions =
    EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLRDHUP;
static_assert(kConditions ==
              (SMCSOCK_READABLE | SMCSOCK_WRITABLE | SMCSOCK_ERROR |
               SMCSOCK_HANGUP | SMCSOCK_PEER_SHUTDOWN));

EpollSet& SetOf(const Entry& poller) {
  return static_cast<EpollSet&>(*poller.tracked);
}

int Control(const Entry& poller, int operation, int fd, epoll_event event) {
  if (auto* socket = FdTable::Get<Socket>(fd)) {
    return SetOf(poller).Control(poller.fd, operation, fd, *socket, &event);
  }
  const int64_t result =
      sys::Call(SYS_epoll_ctl, poller.fd, operation, fd, &event);
  if (auto* inner = FdTable::Get<EpollSet>(fd);
      inner != nullptr && result == 0) {
    inner->MarkNested();
  }
  return static_cast<int>(result);
}

// Returns 1 if it added `fd`, else 0 or -errno.
int Watch(const Entry& poller, int fd, uint32_t events, uint64_t tag) {
  if ((events & ~(kConditions | SMCSOCK_EDGE)) != 0) return -EINVAL;
  if (events == 0) return Control(poller, EPOLL_CTL_DEL, fd, {});
  const epoll_event event = {
      .events = (events & kConditions) |
                ((events & SMCSOCK_EDGE) != 0 ? EPOLLET : 0U),
      .data = {.u64 = tag}};
  const int changed = Control(poller, EPOLL_CTL_MOD, fd, event);
  if (changed != -ENOENT) return changed;
  const int added = Control(poller, EPOLL_CTL_ADD, fd, event);
  return added < 0 ? added : 1;
}

}  // namespace

extern "C" {

smcsock_poller* smcsock_poller_create() {
  const int fd =
      Finish(static_cast<int>(sys::Call(SYS_epoll_create1, EPOLL_CLOEXEC)));
  if (fd < 0) return nullptr;
  descriptors::OnEpollCreate(fd);
  if (FdTable::Get<EpollSet>(fd) == nullptr) {
    CloseDescriptor(fd);
    errno = ENOMEM;
    return nullptr;
  }
  return static_cast<smcsock_poller*>(AddEntry(fd, /*is_connection=*/false));
}

int smcsock_poller_watch(smcsock_poller* poller, smcsock_socket* socket,
                         uint32_t events, uint64_t tag) {
  const Entry* set = Find(poller);
  Entry* member = Find(socket);
  if (set == nullptr || member == nullptr) return -1;
  const int result = Watch(*set, member->fd, events, tag);
  if (result <= 0) return Finish(result);
  const SignalDeferral deferral;
  const Lock lock(FdTable::mutex());
  std::erase_if(member->pollers, [poller](smcsock_poller* other) {
    return other == poller || Find(other) == nullptr;
  });
  member->pollers.push_back(poller);
  return 0;
}

int smcsock_poller_watch_fd(smcsock_poller* poller, int fd, uint32_t events,
                            uint64_t tag) {
  const Entry* set = Find(poller);
  if (set == nullptr) return -1;
  return Finish(std::min(Watch(*set, fd, events, tag), 0));
}

int smcsock_poller_wait(smcsock_poller* poller, smcsock_event* events,
                        int capacity, int timeout_ms) {
  constexpr int kMost = 256;
  const Entry* set = Find(poller);
  if (set == nullptr) return -1;
  if (events == nullptr || capacity <= 0) return Finish(-EINVAL);
  std::array<epoll_event, kMost> space;
  const std::span found = std::span(space).first(std::min(capacity, kMost));
  EpollSet::RefreshNested();
  const int count = SetOf(*set).Wait(
      set->fd, found, timeout_ms < 0 ? kNever : timeout_ms * kMillisecond,
      nullptr, [&] {
        return static_cast<int>(sys::CallCancellable(
            SYS_epoll_wait, set->fd, found.data(), found.size(), timeout_ms));
      });
  for (int i = 0; i < count; ++i) {
    events[i] = {.tag = found[i].data.u64, .events = found[i].events};
  }
  return Finish(count);
}

int smcsock_poller_fd(smcsock_poller* poller) {
  const Entry* set = Find(poller);
  if (set == nullptr) return -1;
  SetOf(*set).MarkNested();
  return set->fd;
}

int smcsock_poller_close(smcsock_poller* poller) {
  Entry* set = Find(poller);
  return set != nullptr ? Finish(CloseDescriptor(RemoveEntry(*set))) : -1;
}

}  // extern "C"
}  // namespace smcsock::api
