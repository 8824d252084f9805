// The completion channel of the shm provider, and the peer's way to ring it.
//
// A doorbell is a netlink socket of the kind that joins two processes, and an
// event is a datagram. The peer is passed a second socket that is connected to
// it, which works from any network namespace.
//
// The sender of a socket may keep it, and so can hold its locks and clear its
// O_NONBLOCK. A netlink send with MSG_DONTWAIT depends on neither. Netlink also
// carries no descriptors, whose closing could block whoever takes the events.

#ifndef SMCSOCK_WR_SHM_DOORBELL_H_
#define SMCSOCK_WR_SHM_DOORBELL_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "base/private_fd.h"

namespace smcsock::wr::shm {

class PeerDoorbell {
 public:
  // Null unless `ringer` is what Doorbell::NewRinger makes. It is untrusted.
  static std::optional<PeerDoorbell> From(PrivateFd ringer);

 private:
  friend class Doorbell;

  PeerDoorbell(uint32_t port, PrivateFd ringer)
      : port_(port), ringer_(std::move(ringer)) {}

  uint32_t port_;
  // Closed if it is of our own namespace, where our doorbell can do its job.
  // That saves a descriptor for each peer.
  PrivateFd ringer_;
};

class Doorbell {
 public:
  // Returns 0 or an errno value.
  [[nodiscard]] int Open();

  int fd() const { return fd_.get(); }
  // A socket to pass to the peer. Invalid on failure.
  PrivateFd NewRinger() const;

  // These never block: a bell too full to take the event is ringing already.
  void RingSelf() const;
  void Ring(const PeerDoorbell& peer) const;
  // Returns whether it had been rung.
  bool Silence() const;

 private:
  PrivateFd fd_;
  uint32_t port_ = 0;
};

}  // namespace smcsock::wr::shm

#endif  // SMCSOCK_WR_SHM_DOORBELL_H_
