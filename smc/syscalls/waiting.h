// poll, select and epoll.

#ifndef SMCSOCK_SMC_SYSCALLS_WAITING_H_
#define SMCSOCK_SMC_SYSCALLS_WAITING_H_

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <csignal>
#include <cstdint>
#include <ctime>

#include "absl/functional/function_ref.h"
#include "smc/io/call.h"

namespace smcsock::syscalls {

int64_t Poll(pollfd* fds, nfds_t count, int timeout_ms, KernelCall real);
int64_t Ppoll(pollfd* fds, nfds_t count, const timespec* timeout,
              const sigset_t* mask, KernelCall real);

// The real select takes the count to use, which may be lower than the caller's.
using SelectCall = absl::FunctionRef<int64_t(int count)>;
int64_t Select(int count, fd_set* read, fd_set* write, fd_set* except,
               timeval* timeout, SelectCall real);
int64_t Pselect(int count, fd_set* read, fd_set* write, fd_set* except,
                const timespec* timeout, const sigset_t* mask, SelectCall real);

// Also epoll_create1.
int64_t EpollCreate(KernelCall real);
int64_t EpollCtl(int set_fd, int operation, int fd, const epoll_event* event,
                 KernelCall real);
int64_t EpollWait(int fd, epoll_event* events, int room, int timeout_ms,
                  KernelCall real);
int64_t EpollPwait(int fd, epoll_event* events, int room, int timeout_ms,
                   const sigset_t* mask, KernelCall real);
int64_t EpollPwait2(int fd, epoll_event* events, int room,
                    const timespec* timeout, const sigset_t* mask,
                    KernelCall real);

}  // namespace smcsock::syscalls

#endif  // SMCSOCK_SMC_SYSCALLS_WAITING_H_
