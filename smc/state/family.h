// Adds this process's counts to its family's totals. See family_layout.h.

#ifndef SMCSOCK_SMC_STATE_FAMILY_H_
#define SMCSOCK_SMC_STATE_FAMILY_H_

#include <cstdint>

#include "smc/state/layout.h"

namespace smcsock::state::family {

// These pass on whatever has been counted since the last time. They are for any
// thread, under any lock, and do nothing before the first fork. Reads and
// writes on a ring leave the call to the lease's next tick.

// After each call that moved bytes over TCP.
void ReportTcp(Connection& connection, bool wrote);
void ReportEvents();
// All of the connection's bytes, and the events.
void Report(Connection& connection);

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
