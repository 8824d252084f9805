#include "smc/progress/upgrade_request.h"

#include "base/signal_deferral.h"
#include "smc/progress/progress_thread.h"

namespace smcsock {

void RequestUpgrade(Socket& socket) {
  if (!socket.UpgradeIsDue()) return;
  const SignalDeferral deferral;
  if (socket.trigger().Begin()) ProgressThread::Get().Court(socket);
}

}  // namespace smcsock
