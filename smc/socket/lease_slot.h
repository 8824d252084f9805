// Gives a socket a lease, runs it, and takes it away when it has finished.

#ifndef SMCSOCK_SMC_SOCKET_LEASE_SLOT_H_
#define SMCSOCK_SMC_SOCKET_LEASE_SLOT_H_

#include <atomic>
#include <memory>

#include "absl/functional/function_ref.h"
#include "base/reason.h"
#include "smc/lease/lease.h"
#include "smc/socket/socket.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

// While this is not zero, no socket of the process is upgraded.
inline std::atomic<int> upgrades_suspended{0};
inline std::atomic<Reason> suspension_reason{Reason::kNone};

// These take the socket's locks, and defer signals.

// Lets the lease, if there is one, act on what has happened.
void Advance(Socket& socket, bool check_tcp = false);
// The same, after `action` has told it something.
void WithLease(Socket& socket, absl::FunctionRef<void(Lease&)> action);

// These need both locks.

// Why a lease would be refused now, or kNone.
Reason FindObstacle(Socket& socket);
// Attaches the lease, unless there is an obstacle.
[[nodiscard]] Reason Attach(Socket& socket, std::shared_ptr<Lease> lease,
                            ownership::OwnerId owner);
// Attaches a lease that reads what is left in `tail`. No call may be reading
// through the kernel.
void AttachTail(Socket& socket, Tail tail, Reason reason);
// Call after running the lease. If it has left a tail behind and the socket
// stays open, a lease on that tail takes its place.
void DetachIfFinished(Socket& socket);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_LEASE_SLOT_H_
