#include "smc/socket/pause.h"

#include <optional>

#include "smc/protocol/four_tuple.h"
#include "smc/state/pause.h"
#include "smc/state/publisher.h"

namespace smcsock {

bool IsPaused(int fd) {
  state::Pause& pause = state::header().pause;
  if (!state::HasPorts(pause)) return state::Get(pause.all) != 0;
  const std::optional<FourTuple> tuple = FourTuple::Of(fd, /*is_opener=*/true);
  return tuple &&
         state::Covers(pause, tuple->opener.port, tuple->acceptor.port);
}

}  // namespace smcsock
