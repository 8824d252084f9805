// Adds this process's counts to its family's totals. See family_layout.h.

#ifndef SMCSOCK_SMC_STATE_FAMILY_H_
#define SMCSOCK_SMC_STATE_FAMILY_H_

#include <atomic>
#include <cstdint>

#include "base/glibc.h"
#include "smc/state/family_layout.h"
#include "smc/state/layout.h"
#include "smc/state/publisher.h"

namespace smcsock::state::family {

// These pass on whatever has been counted since the last time. They are for any
// thread, under any lock, and do nothing before the first fork. Reads and
// writes on a ring leave the call to the lease's next tick.

void ReportEvents();
// All of the connection's bytes, and the events.
void Report(Connection& connection);

// This thread's part of the totals, once it has one.
extern SMCSOCK_THREAD_LOCAL Totals* own_stripe;
// Null if there is no family.
Totals* FindStripe();

inline void Forward(uint64_t& count, uint64_t& reported, uint64_t& total) {
  uint64_t before = Get(reported);
  const uint64_t now = Get(count);
  while (before < now) {
    if (std::atomic_ref(reported).compare_exchange_weak(before, now)) {
      return Add(total, now - before);
    }
  }
}

// A socket without a block counts in a record that a fork child has a copy of.
inline bool IsPublished(Connection& connection) {
  return Get(connection.kind) != Kind::kFree;
}

// After each call that moved bytes over TCP.
[[gnu::always_inline]] inline void ReportTcp(Connection& connection,
                                             bool wrote) {
  Totals* totals = own_stripe != nullptr ? own_stripe : FindStripe();
  if (totals == nullptr || !IsPublished(connection)) return;
  Direction& direction = wrote ? connection.sent : connection.received;
  Forward(direction.traffic.tcp_bytes, direction.reported.tcp_bytes,
          (wrote ? totals->sent : totals->received).tcp_bytes);
}

// The descriptor that a fork child must keep, or -1.
int Descriptor();

// For the publisher, under its lock.

uint64_t Id();
// Returns false if the family exists already, or cannot be made.
bool Found(bool with_descriptor);
void CountConnections(uint64_t count);
void CountEarlier(Earlier& earlier);
// Lets smcctl use a new family's totals.
void Publish();
void Vacate(int fd);
void ResetAfterFork();

}  // namespace smcsock::state::family

#endif  // SMCSOCK_SMC_STATE_FAMILY_H_
