// Says which peer has each lease, for events that name only the lease.

#ifndef SMCSOCK_SMC_PROGRESS_LEASE_DIRECTORY_H_
#define SMCSOCK_SMC_PROGRESS_LEASE_DIRECTORY_H_

#include <cstdint>
#include <map>

#include "smc/mailbox/mailbox.h"

namespace smcsock {

// Unique in the process. It is also the link group's id in published state.
enum class PeerId : uint32_t {};

class LeaseDirectory {
 public:
  struct Place {
    PeerId peer;
    uint64_t wire_id;
  };

  LeaseId Add(Place place, bool is_inline) {
    const LeaseId id{++last_id_ | (is_inline ? kInlineLeaseBit : 0)};
    return places_.emplace(id, place).first->first;
  }
  void Remove(LeaseId id) { places_.erase(id); }
  const std::map<LeaseId, Place>& places() const { return places_; }

 private:
  // It outlives the thread, since a request that names a lease may.
  static inline constinit uint64_t last_id_ = 0;

  std::map<LeaseId, Place> places_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_LEASE_DIRECTORY_H_
