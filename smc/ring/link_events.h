// A link as a source of events.

#ifndef SMCSOCK_SMC_RING_LINK_EVENTS_H_
#define SMCSOCK_SMC_RING_LINK_EVENTS_H_

#include <memory>

#include "linkgroup/link.h"
#include "smc/ring/event_source.h"
#include "smc/ring/liveness.h"

namespace smcsock {

// `peer` may be null. Otherwise polling fails the link once the peer is dead,
// which tells every lease on it.
EventSource LinkEvents(std::shared_ptr<linkgroup::Link> link,
                       std::shared_ptr<const PeerLiveness> peer);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_LINK_EVENTS_H_
