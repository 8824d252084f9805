// What earlier connections say about the next one of the same service: to one
// destination, or from one listener. Threads may race on it, and two services
// may share one. The worst outcome is an upgrade that comes early or late.
//
// Traffic is counted in points: one for each call, and one for each 4 KiB.

#ifndef SMCSOCK_SMC_SOCKET_SERVICE_HISTORY_H_
#define SMCSOCK_SMC_SOCKET_SERVICE_HISTORY_H_

#include <sys/socket.h>

#include <cstddef>
#include <cstdint>

#include "base/mutex.h"

namespace smcsock {

class ServiceHistory {
 public:
  // What an upgrade costs, in calls that a ring must take over to make up for
  // it: from a spare lease, by an exchange of its own, and with first contact.
  static constexpr uint32_t kSpareCost = 14;
  static constexpr uint32_t kExchangeCost = 48;
  static constexpr uint32_t kFirstContactCost = 256;
  // A ring saves about as much on this many bytes as on one call.
  static constexpr size_t kBytesPerCall = 16 << 10;

  // The kernel has accepted `address`, so it can be read.
  static ServiceHistory& OfDestination(const sockaddr* address, socklen_t size);
  static ServiceHistory& OfListener(const void* listener, uint32_t generation);
  // A fork child has yet to earn its link groups.
  static void ResetAfterFork();

  // `worth` is all of its traffic, in calls. `in_vain` if it had a spare lease
  // that did not pay.
  void OnClosed(uint64_t worth, uint64_t points_on_tcp, bool in_vain);
  void OnGroupBegan();
  void OnGroupEnded(bool paid);

  // Whether most connections have outlasted the cost of a spare lease.
  bool spares_pay() const { return long_share_ >= kWhole / 2; }
  // Whether its peers have lately gone before their link groups had paid.
  bool peers_are_brief() const { return unpaid_groups_ != 0; }
  // The points at which an opener looks for its peer on its own account.
  uint32_t Threshold() const;

  // Short connections never reach that, so some of them make an early attempt
  // for the sake of later ones. These say whether this one should.
  bool TakeEarlyOffer();
  bool TakeEarlyProbes();

 private:
  static constexpr uint32_t kWhole = 256;

  static ServiceHistory& Of(uint64_t key);
  void Forget();
  uint32_t PointsForAnotherGroup() const;

  Relaxed<uint64_t> key_;
  Relaxed<uint32_t> long_share_;  // Of kWhole.
  Relaxed<uint32_t> unpaid_groups_;
  Relaxed<uint32_t> groups_;
  // Since a group last began.
  Relaxed<uint64_t> points_on_tcp_;
  Relaxed<uint32_t> early_attempts_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_SERVICE_HISTORY_H_
