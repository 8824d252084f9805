// What a Pause means, for the library and for smcctl alike.

#ifndef SMCSOCK_SMC_STATE_PAUSE_H_
#define SMCSOCK_SMC_STATE_PAUSE_H_

#include <algorithm>
#include <cstdint>

#include "smc/state/layout.h"

namespace smcsock::state {

inline bool HasPorts(const Pause& pause) {
  return pause.generation != 0 &&
         std::ranges::any_of(pause.ports,
                             [](uint16_t port) { return port != 0; });
}

// Whether it keeps a connection between these ports on TCP.
inline bool Covers(const Pause& pause, uint16_t one, uint16_t other) {
  if (pause.generation == 0) return false;
  const bool listed = std::ranges::any_of(pause.ports, [=](uint16_t port) {
    return port != 0 && (port == one || port == other);
  });
  return listed != (pause.all != 0);
}

}  // namespace smcsock::state

#endif  // SMCSOCK_SMC_STATE_PAUSE_H_
