// Whether `smcctl pause` keeps a socket on TCP.

#ifndef SMCSOCK_SMC_SOCKET_PAUSE_H_
#define SMCSOCK_SMC_SOCKET_PAUSE_H_

namespace smcsock {

// Makes system calls only if the pause names ports.
bool IsPaused(int fd);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_PAUSE_H_
