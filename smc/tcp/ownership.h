// Which process may upgrade a socket that several hold, settled by record locks
// on the socket itself.
//
//   byte 0, POSIX write lock   the owner of a lease
//   byte 0, POSIX read lock    a process that uses the socket through TCP
//   byte 0, OFD read lock      a pin: it lasts as long as the socket does
//   byte 1, POSIX read lock    a process that waits for a hand-back
//   a high byte, OFD lock      the mark, whose offset names the owner's address
//
// The mark outlives an owner that dies, and then tells that bytes were lost.

#ifndef SMCSOCK_SMC_TCP_OWNERSHIP_H_
#define SMCSOCK_SMC_TCP_OWNERSHIP_H_

#include <cstdint>
#include <optional>

#include "base/private_fd.h"
#include "base/reason.h"

namespace smcsock::ownership {

enum class OwnerId : uint64_t {};

// Fails if another process uses the socket, or it is pinned.
[[nodiscard]] bool Acquire(int fd, OwnerId owner);
// Leaves a read lock.
void Release(int fd);

// Takes a read lock if that needs no hand-back.
bool TryClaim(int fd);
// Takes a read lock, asking the owner to hand back and waiting until it has.
// Resets the connection if the owner died. Not for the owner itself.
void Claim(int fd, Reason reason);
// After Claim or Release.
void Pin(int fd);

// Where an owner is asked to hand back.
class RequestBox {
 public:
  struct Request {
    uint64_t inode;
    Reason reason;
  };

  // Check valid().
  RequestBox();
  bool valid() const { return static_cast<bool>(fd_); }
  int fd() const { return fd_.get(); }
  OwnerId id() const { return id_; }
  // Anyone can send one, so check IsWanted.
  std::optional<Request> Take();

 private:
  OwnerId id_;
  PrivateFd fd_;
};

// Whether another holder of the socket is waiting in Claim.
bool IsWanted(int fd);

}  // namespace smcsock::ownership

#endif  // SMCSOCK_SMC_TCP_OWNERSHIP_H_
