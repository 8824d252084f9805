// The API's poller: an EpollSet.

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/api/handles.h"
#include "smc/syscalls/waiting.h"
#include "smc/wait/epoll_set.h"

namespace smcsock::api {
namespace {

constexpr uint32_t kConditions =
    EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLRDHUP;
static_assert(kConditions ==
              (SMCSOCK_READABLE | SMCSOCK_WRITABLE | SMCSOCK_ERROR |
               SMCSOCK_HANGUP | SMCSOCK_PEER_SHUTDOWN));

int Control(const Entry& poller, int operation, int fd, epoll_event event) {
  return static_cast<int>(syscalls::EpollCtl(
      poller.fd, operation, fd, &event,
      Real(SYS_epoll_ctl, poller.fd, operation, fd, &event)));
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
  const int fd = Finish(static_cast<int>(
      syscalls::EpollCreate(Real(SYS_epoll_create1, EPOLL_CLOEXEC))));
  if (fd < 0) return nullptr;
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
  std::array<epoll_event, kMost> found;
  const int room = std::min(capacity, kMost);
  const auto count = static_cast<int>(
      syscalls::EpollWait(set->fd, found.data(), room, timeout_ms, [&] {
        return sys::CallCancellable(SYS_epoll_pwait, set->fd, found.data(),
                                    room, timeout_ms, nullptr);
      }));
  for (int i = 0; i < count; ++i) {
    events[i] = {.tag = found[i].data.u64, .events = found[i].events};
  }
  return Finish(count);
}

int smcsock_poller_fd(smcsock_poller* poller) {
  const Entry* set = Find(poller);
  if (set == nullptr) return -1;
  static_cast<EpollSet*>(set->tracked)->MarkNested();
  return set->fd;
}

int smcsock_poller_close(smcsock_poller* poller) {
  Entry* set = Find(poller);
  return set != nullptr ? Finish(CloseDescriptor(RemoveEntry(*set))) : -1;
}

}  // extern "C"
}  // namespace smcsock::api
