// The completion channel: a Unix datagram socket with a random abstract name.
// An event is an empty datagram. One socket both rings and is rung.

#ifndef SMCSOCK_WR_SHM_DOORBELL_H_
#define SMCSOCK_WR_SHM_DOORBELL_H_

#include <cstdint>

#include "base/private_fd.h"

namespace smcsock::wr::shm {

class Doorbell {
 public:
  // Returns 0 or an errno value.
  [[nodiscard]] int Open();

  int fd() const { return fd_.get(); }
  uint64_t number() const { return number_; }

  // Never blocks: a bell too full to take this event is ringing already.
  void Ring(uint64_t number) const;
  // Returns whether it had been rung.
  bool Silence() const;

 private:
  PrivateFd fd_;
  uint64_t number_ = 0;
};

}  // namespace smcsock::wr::shm

#endif  // SMCSOCK_WR_SHM_DOORBELL_H_
