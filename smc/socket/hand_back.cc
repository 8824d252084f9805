#include "smc/socket/hand_back.h"

#include "base/timing.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/sharing.h"
#include "smc/socket/syn/echo.h"
#include "smc/tcp/ownership.h"
#include "smc/tcp/retry_pause.h"

namespace smcsock {
namespace {

using Need = Socket::Need;

Nanos PatienceFor(Need need, const Lease& lease) {
  if (need == Need::kEndNow) return timing::kLeave;
  return need == Need::kClose && lease.process_ending() ? timing::kExit
                                                        : timing::kBriefWait;
}

}  // namespace

void BeginHandBack(Socket& socket, Need need, Reason reason) {
  // Attach sets this before it looks for holds and pins for the last time.
  if (!socket.leased()) return;
  WithLease(socket, [=](Lease& lease) { lease.driver().Want(need, reason); });
}

void FinishHandBack(Socket& socket, Need need, Reason reason, Nanos began) {
  for (RetryPause pause; socket.leased(); pause.Sleep()) {
    WithLease(socket, [&](Lease& lease) {
      Handover& handover = lease.driver().handover();
      // The lease that was asked may have ended, and another begun.
      if (handover.need() < need) began = Now();
      lease.driver().Want(need, reason);
      const Nanos waited = Now() - began;
      if (need >= Need::kEndNow && waited > PatienceFor(need, lease)) {
        handover.OnDeadline();
      }
      if (need != Need::kEndLazily && waited > timing::kLeave) {
        handover.OnResendDeadline();
      }
    });
    if (need >= Need::kEndNow ? !socket.leased() : !socket.tx().gate.closed()) {
      return;
    }
  }
}

void ResendLastWrite(Socket& socket) {
  bool must_wait = false;
  WithLease(socket, [&](Lease& lease) {
    lease.driver().Want(Need::kEndLazily, Reason::kPeerHandedBack);
    lease.Advance();
    must_wait = lease.tx_path() == Lease::Path::kPaused &&
                lease.transport().reader_ended_first();
  });
  if (must_wait)
    FinishHandBack(socket, Need::kEndLazily, Reason::kPeerHandedBack, 0);
}

Hold::Hold(Socket& socket, Reason reason, Need need) : Hold(socket) {
  // Closing does not use the socket, so another process's lease can stay.
  if (need < Need::kClose) Claim(socket, reason);
  if (need == Need::kEndLazily) {
    BeginHandBack(socket, need, reason);
  } else if (socket.leased()) {
    FinishHandBack(socket, need, reason, Now());
  }
}

void StopReceiving(Socket& socket) {
  Claim(socket, Reason::kShutdown);
  if (!socket.leased()) return;
  WithLease(socket, [](Lease& lease) {
    lease.WaiveResend();
    lease.driver().Want(Need::kEndLazily, Reason::kShutdown);
  });
}

void Pin(Socket& socket, Reason reason, bool everywhere, Need need) {
  syn::StopEchoes(socket);
  const Hold hold(socket, reason, need);
  socket.MarkPinned(reason);
  if (everywhere) ownership::Pin(socket.fd());
}

bool LeaveLink(Socket& socket, bool force) {
  if (!socket.leased()) return true;
  WithLease(socket, [force](Lease& lease) { lease.LeaveLink(force); });
  const SignalDeferral deferral;
  const Socket::Locked locked(socket);
  return socket.lease() == nullptr || socket.lease()->tail_only();
}

}  // namespace smcsock
