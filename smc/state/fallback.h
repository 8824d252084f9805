// The reason under which a connection counts once it has ended on TCP.

#ifndef SMCSOCK_SMC_STATE_FALLBACK_H_
#define SMCSOCK_SMC_STATE_FALLBACK_H_

#include "base/reason.h"

namespace smcsock::state {

// An upgrade that was under way has been cut short by the close.
inline Reason FallbackReason(Reason last) {
  return last == Reason::kNegotiating ? Reason::kShutdown : last;
}

}  // namespace smcsock::state

#endif  // SMCSOCK_SMC_STATE_FALLBACK_H_
