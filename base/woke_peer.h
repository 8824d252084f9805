// Tells a thread's next wait how soon an answer can come.

#ifndef SMCSOCK_BASE_WOKE_PEER_H_
#define SMCSOCK_BASE_WOKE_PEER_H_

#include "base/glibc.h"

namespace smcsock {

// Whether this thread's last message had to wake a peer. Its next wait clears
// it.
inline SMCSOCK_THREAD_LOCAL bool woke_peer = false;

}  // namespace smcsock

#endif  // SMCSOCK_BASE_WOKE_PEER_H_
