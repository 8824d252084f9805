// Keeps the POLLERR of our own echoes (smc/socket/syn/echo.h) from the
// application. Each function is the wait of the same name, which it repeats if
// nothing but an echo ended it.

#ifndef SMCSOCK_SMC_WAIT_ECHO_FILTER_H_
#define SMCSOCK_SMC_WAIT_ECHO_FILTER_H_

#include <poll.h>
#include <sys/epoll.h>

#include <csignal>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "smc/wait/epoll_set.h"
#include "smc/wait/poll.h"

namespace smcsock::echo_filter {

int Poll(std::span<pollfd> fds, Nanos timeout, const sigset_t* mask,
         absl::FunctionRef<int()> kernel);
int Select(SelectSets sets, Nanos timeout, const sigset_t* mask,
           absl::FunctionRef<int()> kernel);
int EpollWait(EpollSet& set, int set_fd, std::span<epoll_event> events,
              Nanos timeout, const sigset_t* mask,
              absl::FunctionRef<int()> kernel);

}  // namespace smcsock::echo_filter

#endif  // SMCSOCK_SMC_WAIT_ECHO_FILTER_H_
