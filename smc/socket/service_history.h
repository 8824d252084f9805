// What earlier connections say about the next one of the same service: to one
// destination, or from one listener. Threads may race on it, and two services
// may share one. The worst outcome is an upgrade that comes early or late.
//
// Traffic is counted in calls, of which a large one counts as several.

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
  // Where each round trip has a sleep, a ring saves only this part.
  static constexpr uint32_t kSleepingShare = 10;
  // A ring saves about as much on this many bytes as on one call.
  static constexpr size_t kBytesPerCall = 32 << 10;

  // The kernel has accepted `address`, so it can be read.
  static ServiceHistory& OfDestination(const sockaddr* address, socklen_t size);
  static ServiceHistory& OfListener(const void* listener, uint32_t generation);
  // A fork child has yet to earn its link groups.
  static void ResetAfterFork();

  // `worth` is all of its traffic. `in_vain` if it had a spare lease that did
  // not pay.
  void OnClosed(uint64_t worth, uint64_t on_tcp, bool in_vain);
  void OnLease(bool slept);
  // Other tasks want the core, so a lease would sleep.
  void OnCrowded();
  void OnGroupBegan();
  void OnGroupEnded(bool paid);

  // Whether its leases have lately slept for most messages, or would have.
  bool sleepy() const { return sleepy_for_ != 0; }
  // Whether most connections have outlasted the cost of a spare lease.
  bool spares_pay() const {
    return (sleepy() ? very_long_share_ : long_share_) >= kWhole / 2;
  }
  uint32_t SpareCost() const {
    return sleepy() ? kSpareCost * kSleepingShare : kSpareCost;
  }
  // Whether its peers have lately gone before their link groups had paid.
  bool peers_are_brief() const { return unpaid_groups_ != 0; }
  bool has_had_connections() const { return has_had_connections_; }
  // The traffic at which a connection looks for its peer on its own account.
  uint32_t Threshold(bool is_opener) const;

  // Short connections never reach that, so some of them make an early attempt
  // for the sake of later ones. These say whether this one should.
  bool TakeEarlyOffer();
  bool TakeEarlyProbes();

 private:
  static constexpr uint32_t kWhole = 256;

  static ServiceHistory& Of(uint64_t key);
  void Forget();
  uint32_t TrafficForAnotherGroup() const;
  uint32_t OfferDoublings() const;

  Relaxed<uint64_t> key_;
  Relaxed<bool> has_had_connections_;
  // Of kWhole: those that a spare would pay for, and would even if they slept.
  Relaxed<uint32_t> long_share_;
  Relaxed<uint32_t> very_long_share_;
  Relaxed<uint32_t> sleeping_leases_;  // Lately.
  Relaxed<uint32_t> sleepy_for_;       // Connections, until we try again.
  Relaxed<uint32_t> unpaid_groups_;
  Relaxed<uint32_t> groups_;
  // Since a group last began.
  Relaxed<uint64_t> on_tcp_;
  Relaxed<uint32_t> early_attempts_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_SERVICE_HISTORY_H_
