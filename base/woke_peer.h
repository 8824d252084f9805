// Tells a thread's next wait how soon an answer can come.

#ifndef SMCSOCK_BASE_WOKE_PEER_H_
#define SMCSOCK_BASE_WOKE_PEER_H_

#include "base/glibc.h"

namespace smcsock {

// Set when this thread has had to wake a peer, and cleared by its next wait.
inline SMCSOCK_THREAD_LOCAL bool woke_peer = false;

}  // namespace smcsock

#endif  // SMCSOCK_BASE_WOKE_PEER_H_
