#include "smc/mailbox/tcp_watch.h"

#include <poll.h>
#include <sys/epoll.h>

#include "base/sys.h"

namespace smcsock {
namespace {

constexpr uint32_t kInput = EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET;
constexpr uint32_t kEverything = kInput | EPOLLOUT;

}  // namespace

bool TcpWatch::Start(int fd, LeaseId lease) {
  const Lock lock(mutex_);
  fd_ = fd;
  lease_ = lease;
  on_demand_ = IsInline(lease);
  return on_demand_ || Set(kEverything);
}

bool TcpWatch::MoveTo(int fd) {
  const Lock lock(mutex_);
  const uint32_t events = events_;
  Set(0);
  fd_ = fd;
  return Set(events);
}

void TcpWatch::Stop() {
  const Lock lock(mutex_);
  on_demand_ = false;
  Set(0);
}

// If this fails, the lease's first tick calls Keep.
void TcpWatch::Demand(bool writes) {
  const Lock lock(mutex_);
  if (!on_demand_ || events_ == kEverything) return;
  // A socket that has room would report it at once.
  const bool full = writes && (sys::PollNow(fd_, POLLOUT) & POLLOUT) == 0;
  Set(full ? kEverything : kInput);
}

void TcpWatch::Rest(absl::FunctionRef<bool()> needless) {
  const Lock lock(mutex_);
  if (on_demand_ && needless()) Set(0);
}

bool TcpWatch::Keep() {
  if (!on_demand_) return true;
  const Lock lock(mutex_);
  on_demand_ = on_demand_ && !Set(kEverything);
  return !on_demand_;
}

bool TcpWatch::Set(uint32_t events) {
  if (events == events_) return true;
  const int operation = events == 0    ? EPOLL_CTL_DEL
                        : events_ == 0 ? EPOLL_CTL_ADD
                                       : EPOLL_CTL_MOD;
  const bool done = mailbox::WatchTcp(operation, fd_, events, lease_);
  if (done || events == 0) events_ = events;
  return done;
}

}  // namespace smcsock
