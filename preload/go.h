// Where a Go program, which makes its system calls without libc, meets us.

#ifndef SMCSOCK_PRELOAD_GO_H_
#define SMCSOCK_PRELOAD_GO_H_

namespace smcsock::preload {

// For the constructor. Any other program costs it no system call.
void ServeIfGo();

}  // namespace smcsock::preload

#endif  // SMCSOCK_PRELOAD_GO_H_
