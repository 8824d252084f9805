// The temporary signal mask of ppoll, pselect and epoll_pwait.

#ifndef SMCSOCK_SMC_WAIT_SIGNAL_MASK_H_
#define SMCSOCK_SMC_WAIT_SIGNAL_MASK_H_

#include <csignal>
#include <cstdint>
#include <ctime>

#include "base/sys.h"

namespace smcsock {

// After a wait was interrupted, and outside its SignalDeferral: runs the
// handlers that are pending and that only `mask` lets through. Returns -EINTR
// if any was.
inline int DeliverUnderMask(const sigset_t* mask) {
  if (mask == nullptr) return 0;
  timespec now{};
  return static_cast<int>(sys::CallCancellable(SYS_ppoll, nullptr, 0, &now,
                                               mask, sizeof(uint64_t)));
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_WAIT_SIGNAL_MASK_H_
