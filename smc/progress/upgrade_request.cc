#include "smc/progress/upgrade_request.h"

#include "base/signal_deferral.h"
#include "smc/progress/engine.h"

namespace smcsock {

void RequestUpgrade(Socket& socket) {
  if (!socket.UpgradeIsDue()) return;
  const SignalDeferral deferral;
  if (socket.trigger().Begin()) Engine::Get().Court(socket);
}

}  // namespace smcsock
