// Publishes a lease in its connection's record, for smcctl.

#ifndef SMCSOCK_SMC_LEASE_LEASE_RECORD_H_
#define SMCSOCK_SMC_LEASE_LEASE_RECORD_H_

#include <cstddef>
#include <cstdint>

#include "base/reason.h"
#include "smc/state/layout.h"
#include "smc/state/publisher.h"

namespace smcsock {

class LeaseRecord {
 public:
  LeaseRecord(state::Mode mode, uint32_t group_id, uint8_t link_number)
      : mode_(mode), link_number_(link_number), group_id_(group_id) {}

  // A size is 0 while that direction is not on its ring.
  void Publish(state::Connection& record, size_t send_size, size_t receive_size,
               Reason reason);
  void CountBytes(state::Direction& direction, size_t size) const {
    state::Bump(mode_ == state::Mode::kShm ? direction.traffic.shm_bytes
                                           : direction.traffic.rdma_bytes,
                size);
  }
  state::Mode mode() const { return mode_; }
  bool ever_up() const { return ever_up_; }

 private:
  const state::Mode mode_;
  const uint8_t link_number_;
  const uint32_t group_id_;
  bool ever_up_ = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_LEASE_RECORD_H_
