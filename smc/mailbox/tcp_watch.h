// Has the progress thread tell a lease of each change on its TCP socket.
//
// Every such event wakes that thread, and most inline leases end before they
// need one. So a young inline lease is watched only while somebody waits for
// something that TCP may bring.

#ifndef SMCSOCK_SMC_MAILBOX_TCP_WATCH_H_
#define SMCSOCK_SMC_MAILBOX_TCP_WATCH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "smc/mailbox/mailbox.h"

namespace smcsock {

// For any thread, under any lock up to an epoll set's. A method that returns
// false has found the kernel out of room.
class TcpWatch {
 public:
  [[nodiscard]] bool Start(int fd, LeaseId lease);
  [[nodiscard]] bool MoveTo(int fd);
  void Stop();

  // Whether it follows Demand and Rest.
  bool on_demand() const { return on_demand_; }
  // Call before looking at the socket. `writes` if TCP takes the writes.
  void Demand(bool writes);
  // Ends a demand, if `needless` holds while no other can be made.
  void Rest(absl::FunctionRef<bool()> needless);
  // Watches from now until Stop.
  [[nodiscard]] bool Keep();

 private:
  bool Set(uint32_t events) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_{LockRank::kTcpWatch};
  Relaxed<bool> on_demand_;
  LeaseId lease_ ABSL_GUARDED_BY(mutex_){};
  int fd_ ABSL_GUARDED_BY(mutex_) = -1;
  uint32_t events_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_MAILBOX_TCP_WATCH_H_
