#include "smc/socket/tcp_events.h"

#include <sys/epoll.h>

#include <memory>
#include <utility>

#include "base/private_fd.h"
#include "base/sys.h"

namespace smcsock {
namespace {

// An epoll set turns the socket's changes into edges, since its level may stay
// up for input that is not the application's.
class Events final : public EventSource::Impl {
 public:
  Events(int fd, std::function<void()> on_event)
      : on_event_(std::move(on_event)), epoll_(PrivateFd::Open([] {
          return sys::Call(SYS_epoll_create1, EPOLL_CLOEXEC);
        })) {
    const epoll_event event{EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP |
                            EPOLLET};
    if (sys::Call(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_ADD, fd, &event) < 0) {
      epoll_.Reset();
    }
  }

  bool MayHaveWork() const override { return false; }
  bool PeerJustDied() const override { return false; }
  void PollLocking() override {}
  bool PollInBackground() override { return false; }
  void CountSleeper(bool /*added*/) override {}
  void Arm() override {}
  int fd() const override { return epoll_.get(); }
  void TakeEvents() override {
    epoll_event event{};
    if (sys::Call(SYS_epoll_pwait, fd(), &event, 1, 0, nullptr, 0) > 0) {
      on_event_();
    }
  }

 private:
  const std::function<void()> on_event_;
  PrivateFd epoll_;
};

}  // namespace

EventSource TcpEvents(int fd, std::function<void()> on_event) {
  return EventSource(std::make_shared<Events>(fd, std::move(on_event)));
}

}  // namespace smcsock
