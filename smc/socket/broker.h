// What sockets ask of the progress thread, which is a layer above them.

#ifndef SMCSOCK_SMC_SOCKET_BROKER_H_
#define SMCSOCK_SMC_SOCKET_BROKER_H_

#include <cstdint>
#include <memory>

#include "linkgroup/link.h"

namespace smcsock {

class Socket;

// Unique in the process.
enum class LeaseId : uint64_t {};

class Broker {
 public:
  // Set before the first socket is tracked.
  static inline Broker* instance = nullptr;

  // The socket's trigger has begun an attempt. No lock is held.
  virtual void Court(Socket& socket) = 0;

  // The rest may be called under any lock, while a lease is attached.

  // Have the lease tended: at the next tick, or at once.
  virtual void Attend(LeaseId lease, bool at_once) = 0;
  // Starts or stops reporting the TCP socket's events to the lease.
  [[nodiscard]] virtual bool WatchTcp(int fd, LeaseId lease) = 0;
  virtual void UnwatchTcp(int fd) = 0;
  // Have the link polled on every solicited arrival, for as long as it lasts.
  virtual void WatchLink(std::shared_ptr<linkgroup::Link> link) = 0;

 protected:
  ~Broker() = default;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_BROKER_H_
