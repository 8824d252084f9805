// An eventfd in the kernel's epoll set, by which we end the waits on that set.

#ifndef SMCSOCK_SMC_WAIT_EPOLL_ALARM_H_
#define SMCSOCK_SMC_WAIT_EPOLL_ALARM_H_

#include <cstdint>
#include <utility>

#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/wait/epoll_tag.h"
#include "smc/wait/spare_alarms.h"

namespace smcsock {

// It is not thread-safe. While it is closed, signalling does nothing.
class EpollAlarm {
 public:
  // Succeeds also if it is open already.
  [[nodiscard]] bool Open(int set_fd) {
    if (fd_) return true;
    fd_ = spare_alarms::Take();
    if (fd_ && !epoll_tag::Add(set_fd, fd_.get())) fd_.Reset();
    return static_cast<bool>(fd_);
  }

  void Close(int set_fd) {
    epoll_tag::Remove(set_fd, fd_.get());
    Silence();
    spare_alarms::GiveBack(std::move(fd_));
  }

  void Signal() {
    if (!signalled_) SignalAgain();
  }

  // Gives an edge even if it is signalled already.
  void SignalAgain() {
    if (!fd_) return;
    signalled_ = true;
    const uint64_t one = 1;
    sys::Call(SYS_write, fd_.get(), &one, sizeof one);
  }

  void Silence() {
    if (!std::exchange(signalled_, false)) return;
    uint64_t count = 0;
    sys::Call(SYS_read, fd_.get(), &count, sizeof count);
  }

 private:
  PrivateFd fd_;
  bool signalled_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_EPOLL_ALARM_H_
