// The progress thread's epoll loop.

#ifndef SMCSOCK_SMC_PROGRESS_REACTOR_H_
#define SMCSOCK_SMC_PROGRESS_REACTOR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "smc/mailbox/mailbox.h"

namespace smcsock {

class Reactor {
 public:
  // Calls back while a descriptor is readable. Destroy it before closing that.
  class Watch {
   public:
    Watch(Reactor& reactor, int fd, std::function<void()> callback,
          bool edge_triggered = false);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    friend class Reactor;

    Reactor& reactor_;
    const int fd_;
    const uint64_t key_;
    const std::function<void()> callback_;
  };

  Reactor();
  bool valid() const { return static_cast<bool>(epoll_); }

  int fd() const { return epoll_.get(); }

  // One Watch for all who ask about `fd`, with the first one's callback.
  std::shared_ptr<Watch> Share(int fd, std::function<void()> callback);

  // Sleeps until `deadline` at the latest, and runs what is due. `held`, if not
  // null, is released during the sleep.
  void RunOnce(Nanos deadline, absl::FunctionRef<void(LeaseId)> on_tcp,
               Mutex* held = nullptr);

 private:
  void Unwatch(int fd);

  PrivateFd epoll_;
  uint64_t next_key_ = 0;
  std::map<uint64_t, Watch*> watches_;
  std::map<int, std::weak_ptr<Watch>> shared_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_REACTOR_H_
