// Keeps the descriptor table in step with the application's calls.

#ifndef SMCSOCK_SMC_PROCESS_DESCRIPTORS_H_
#define SMCSOCK_SMC_PROCESS_DESCRIPTORS_H_

#include "absl/functional/function_ref.h"
#include "base/reason.h"
#include "smc/socket/socket.h"
#include "smc/tcp/heirs.h"

namespace smcsock::descriptors {

// New descriptors. Each may give null, and then the socket is left to the
// kernel.

// `fd` is a TCP socket that is not connected yet.
Socket* OnSocket(int fd);
void OnConnected(Socket& socket, Socket::Role role);
// Does nothing unless the listener is TCP.
Socket* OnAccept(int listener, int fd);
// `fd` came from elsewhere, and other processes may have it too. Does nothing
// unless it is a TCP connection.
Socket* OnReceived(int fd);
void OnEpollCreate(int fd);

// `close` is the real call, and its result is returned.
int Close(int fd, absl::FunctionRef<int()> close);
// Closes the tracked descriptors from `first` to `last`, ahead of a sweep.
void CloseRange(int first, int last);
// For dup and F_DUPFD.
void OnDuplicate(int fd, int copy);
// For dup2 and dup3. `duplicate` is the real call: negative if it fails.
int Replace(int fd, int target, absl::FunctionRef<int()> duplicate);

// Before the socket, if `fd` is one, goes to another process by SCM_RIGHTS.
void BeforePassing(int fd);
// Before code that we cannot see may use it: stdio, or another program.
void Pin(int fd, Reason reason);
// The same, until the program that gets `token` is known to have closed it.
void Bequeath(int fd, heirs::Token token);
// Like Pin, for code that only writes, so that no re-send is waited for.
void PinForWriting(int fd, Reason reason);

// Before and after the sockets are reset.
void ResetAfterFork();
void AfterForkInChild();

}  // namespace smcsock::descriptors

#endif  // SMCSOCK_SMC_PROCESS_DESCRIPTORS_H_
