#include "smc/process/all_leases.h"

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/timing.h"
#include "smc/socket/all_sockets.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/lease_slot.h"
#include "smc/tcp/retry_pause.h"

namespace smcsock::all_leases {
namespace {

using Need = Socket::Need;

void End(Reason reason, absl::FunctionRef<Need(const Socket&)> need) {
  ForEachSocket(
      [&](Socket& socket) { BeginHandBack(socket, need(socket), reason); });
  const Nanos began = Now();
  ForEachSocket([&](Socket& socket) {
    FinishHandBack(socket, need(socket), reason, began);
  });
}

// Asks until `done` holds for every leased socket, or `patience` is over.
bool AwaitEach(Nanos patience, absl::FunctionRef<bool(Socket&)> done) {
  const Nanos deadline = Now() + patience;
  for (RetryPause pause;; pause.Sleep()) {
    bool all = true;
    ForEachSocket(
        [&](Socket& socket) { all &= !socket.leased() || done(socket); });
    if (all || Now() >= deadline) return all;
  }
}

void NoteProcessEnding() {
  ForEachSocket([](Socket& socket) {
    if (socket.leased())
      WithLease(socket, [](Lease& lease) { lease.OnProcessEnding(); });
  });
}

}  // namespace

void EndLazily(Reason reason) {
  ForEachSocket([reason](Socket& socket) {
    BeginHandBack(socket, Need::kEndLazily, reason);
  });
}

void EndNow(Reason reason) {
  End(reason, [](const Socket&) { return Need::kEndNow; });
}

void EndForExit() {
  NoteProcessEnding();
  End(Reason::kShutdown, NeedForClose);
}

void EndBeforeReplacement(Reason reason, bool forks) {
  NoteProcessEnding();
  EndLazily(reason);
  const Nanos brief_until = Now() + timing::kBriefWait;
  AwaitEach(timing::kExit, [&](Socket& socket) {
    bool harmless = true;
    WithLease(socket, [&](Lease& lease) { harmless = !lease.has_hazards(); });
    // Only another holder of the socket is worth a longer wait.
    return harmless || (!forks && !socket.shared() && Now() >= brief_until);
  });
}

bool LeaveLinks(Reason reason, bool must) {
  EndLazily(reason);
  const auto leave = [](bool force) {
    return [force](Socket& socket) { return LeaveLink(socket, force); };
  };
  return AwaitEach(must ? timing::kLeave : timing::kBriefWait, leave(false)) ||
         (must && AwaitEach(timing::kLeave, leave(true)));
}

}  // namespace smcsock::all_leases
