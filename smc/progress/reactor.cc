#include "smc/progress/reactor.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/sys.h"

namespace smcsock {

Reactor::Watch::Watch(Reactor& reactor, int fd, std::function<void()> callback,
                      bool edge_triggered)
    : reactor_(reactor),
      fd_(fd),
      key_(reactor.next_key_++),
      callback_(std::move(callback)) {
  reactor.watches_[key_] = this;
  // If this fails, whatever waits for the callback times out.
  const epoll_event event{EPOLLIN | (edge_triggered ? EPOLLET : 0U),
                          {.u64 = key_}};
  sys::Call(SYS_epoll_ctl, reactor.epoll_.get(), EPOLL_CTL_ADD, fd, &event);
}

Reactor::Watch::~Watch() {
  reactor_.Unwatch(fd_);
  reactor_.watches_.erase(key_);
}

Reactor::Reactor()
    : epoll_(PrivateFd::Open(
          [] { return sys::Call(SYS_epoll_create1, EPOLL_CLOEXEC); })) {
  // Every wait of ours needs this call, which Linux has had since 5.11.
  epoll_event event{};
  const timespec now{};
  if (sys::Call(SYS_epoll_pwait2, epoll_.get(), &event, 1, &now, nullptr, 0) <
      0) {
    epoll_.Reset();
  }
}

std::shared_ptr<Reactor::Watch> Reactor::Share(int fd,
                                               std::function<void()> callback) {
  std::shared_ptr<Watch> watch = shared_[fd].lock();
  if (watch == nullptr) {
    shared_[fd] = watch =
        std::make_shared<Watch>(*this, fd, std::move(callback));
  }
  return watch;
}

void Reactor::Unwatch(int fd) {
  sys::Call(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void Reactor::RunOnce(Nanos deadline, absl::FunctionRef<void(LeaseId)> on_tcp,
                      Mutex* held) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  std::array<epoll_event, 64> events{};
  const timespec timeout = ToTimespec(std::max<Nanos>(deadline - Now(), 0));
  if (held != nullptr) held->unlock();
  const int64_t count =
      sys::Call(SYS_epoll_pwait2, epoll_.get(), events.data(), events.size(),
                deadline == kNever ? nullptr : &timeout, nullptr, 0);
  if (held != nullptr) held->lock();
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t key = events[i].data.u64;
    if ((key & mailbox::kTcpEventBit) != 0) {
      on_tcp(LeaseId{key & ~mailbox::kTcpEventBit});
    } else if (const auto watch = watches_.find(key); watch != watches_.end()) {
      // A copy, since the callback may destroy its own Watch.
      const std::function<void()> callback = watch->second->callback_;
      callback();
    }
  }
}

}  // namespace smcsock
