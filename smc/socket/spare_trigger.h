// Decides when a new connection should try for a spare lease. The opener offers
// itself once and then awaits the answer, and the acceptor looks for that offer
// at longer and longer intervals.

#ifndef SMCSOCK_SMC_SOCKET_SPARE_TRIGGER_H_
#define SMCSOCK_SMC_SOCKET_SPARE_TRIGGER_H_

#include <cstdint>

#include "base/mutex.h"

namespace smcsock {

class SpareTrigger {
 public:
  // `expected` if the connection is likely to outlast `cost`.
  void Start(bool is_opener, bool expected, uint64_t cost) {
    offered_ = false;
    due_at_ = !is_opener ? kFirstLook : expected ? 0 : 2 * cost;
  }
  void Stop() {
    offered_ = false;
    due_at_ = UINT64_MAX;
  }

  // `worth` is the connection's traffic so far, in calls.
  bool Due(uint64_t worth) const { return worth >= due_at_; }
  void OnOffered() {
    offered_ = true;
    due_at_ = 0;
  }
  bool offered() const { return offered_; }
  // Nothing has come of trying.
  void Postpone(uint64_t worth) { due_at_ = worth + worth / 2 + 1; }

 private:
  // After the first reply, the opener's wake-up hides the acceptor's work.
  static constexpr uint64_t kFirstLook = 2;

  Relaxed<bool> offered_;
  Relaxed<uint64_t> due_at_{UINT64_MAX};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_SPARE_TRIGGER_H_
