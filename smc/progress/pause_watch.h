// Hands back the leases that `smcctl pause` has chosen.
//
// smcctl writes its choice to the state file, and then rings a bell: it opens
// a pipe of ours through /proc and closes it again. That works from any network
// namespace, the kernel lets only our user and root do it, and it costs an idle
// process nothing.

#ifndef SMCSOCK_SMC_PROGRESS_PAUSE_WATCH_H_
#define SMCSOCK_SMC_PROGRESS_PAUSE_WATCH_H_

#include "base/private_fd.h"
#include "smc/progress/reactor.h"

namespace smcsock {

class PauseWatch {
 public:
  explicit PauseWatch(Reactor& reactor);
  ~PauseWatch();
  PauseWatch(const PauseWatch&) = delete;
  PauseWatch& operator=(const PauseWatch&) = delete;

 private:
  const PrivateFd bell_;
  const Reactor::Watch watch_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_PAUSE_WATCH_H_
