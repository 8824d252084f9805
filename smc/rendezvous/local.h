// Rendezvous on one host: an abstract Unix socket named after the 4-tuple.
// Anyone can take such a name, so each end checks that the channel's other end
// belongs to the user who owns the TCP connection's other end.

#ifndef SMCSOCK_SMC_RENDEZVOUS_LOCAL_H_
#define SMCSOCK_SMC_RENDEZVOUS_LOCAL_H_

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "base/abstract_address.h"
#include "base/clock.h"
#include "base/reason.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/rendezvous.h"

namespace smcsock::local {

inline constexpr Nanos kOfferTime = 2 * kSecond;

// Our end of a connection.
struct End {
  FourTuple tuple;
  bool is_opener = false;
  uint64_t inode = 0;
};

AbstractAddress OfferAddress(const FourTuple& tuple);

// Whether the other end is in this network namespace.
bool IsLocal(const End& end);
// kNone if `uid` owns the other end.
Reason Vouch(const End& end, uid_t uid);

Started Offer(const End& end);

struct Probed {
  std::optional<Meeting> meeting;
  Reason reason = Reason::kNone;  // Why there is none.
};
// Needs no thread, and keeps nothing if there is no offer.
Probed Probe(const End& end);

}  // namespace smcsock::local

#endif  // SMCSOCK_SMC_RENDEZVOUS_LOCAL_H_
