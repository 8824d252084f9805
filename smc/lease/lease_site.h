// The parts of a socket that its lease works on.

#ifndef SMCSOCK_SMC_LEASE_LEASE_SITE_H_
#define SMCSOCK_SMC_LEASE_LEASE_SITE_H_

#include "base/mutex.h"
#include "smc/lease/gate.h"
#include "smc/lease/unseen_waiter.h"
#include "smc/lease/watch_list.h"
#include "smc/state/layout.h"
#include "smc/tcp/tcp_socket.h"

namespace smcsock {

// They outlive the lease, but are its to touch only while it is attached.
struct LeaseSite {
  TcpSocket& tcp;
  Gate& send_gate;
  Gate& receive_gate;
  WatchList& watchers;
  UnseenWaiter& unseen_waiter;
  const Relaxed<state::Connection*>& record;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_LEASE_SITE_H_
