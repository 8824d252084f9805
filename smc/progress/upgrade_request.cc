#include "smc/progress/upgrade_request.h"

#include <optional>
#include <utility>

#include "base/allocator.h"
#include "base/log.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "smc/progress/acceptors.h"
#include "smc/progress/candidate.h"
#include "smc/progress/kernel_queues.h"
#include "smc/progress/progress_thread.h"
#include "smc/progress/spare_request.h"
#include "smc/rendezvous/strategies.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/pause.h"
#include "smc/wait/spinner.h"

namespace smcsock {
namespace {

constexpr Nanos kSlowOpeningPause = kMillisecond;
constexpr int kYieldsThatTell = 2;

// Hands the socket to the progress thread, with the first strategy that has a
// chance. Returns why there is none, or kNone.
Reason Submit(const Candidate& candidate) {
  const ConnectionEnd& end = candidate.end;
  Trigger& trigger = candidate.socket.socket->trigger();
  // Under the eager policy no traffic may come to prompt a second probe.
  const bool keep_probing =
      settings().upgrade == UpgradePolicy::kEager && trigger.is_first_attempt();
  Reason reason = Reason::kNone;
  for (StrategyCursor strategy(AllStrategies(), end); strategy;
       strategy.Advance(end)) {
    // Only such peers keep spares.
    if (candidate.is_early &&
        !(strategy->probe_is_immediate && settings().map_rings))
      return Reason::kNoAnswer;
    if (!strategy->probe_is_immediate) trigger.SetRemote();
    if (const Reason obstacle = strategy->obstacle(end);
        obstacle != Reason::kNone) {
      reason = MoreTelling(reason, obstacle);
      continue;
    }
    Started probed;
    if (!end.is_opener && strategy->probe_is_immediate) {
      probed = strategy->probe(end);
      reason = probed.reason;
      if (!probed.found && !keep_probing) continue;
      // The rest is up to the opener. If it proposes nothing, we probe again.
      if (probed.found) candidate.ReportFailure(Reason::kNegotiating);
    }
    if (HasIoUring()) return Reason::kIoUring;
    return ProgressThread::Get().Submit(
        {candidate, strategy, std::move(probed.found)});
  }
  return reason;
}

// On crowded cores both ends would sleep for each message, and short
// connections would gain too little. It is cheaper to learn that here than from
// a lease.
bool FindsCrowd(const Candidate& candidate) {
  ServiceHistory* service = candidate.service;
  // A connection that has come to a second attempt is not a short one.
  const Trigger& trigger = candidate.socket.socket->trigger();
  if (service == nullptr || !service->has_had_connections() ||
      service->sleepy() || trigger.expects_upgrade() ||
      !trigger.is_first_attempt()) {
    return false;
  }
  // The first to take the core may only be the peer that we have just woken.
  for (int i = 0; i < kYieldsThatTell; ++i) {
    if (!Spinner::CoreIsWanted()) return false;
  }
  service->OnCrowded();
  return true;
}

// Returns kNone if the socket's trigger has been seen to, or will be.
Reason BeginAttempt(Candidate& candidate) {
  Socket& socket = *candidate.socket.socket;
  if (upgrades_suspended != 0) return suspension_reason;
  if (MemoryIsShort()) return Reason::kNoMemory;
  if (FindsCrowd(candidate)) {
    SMCSOCK_LOG(kDebug, "fd %d waits for more traffic: the cores are crowded",
                socket.fd());
    socket.trigger().Reconsider();
    return Reason::kNone;
  }
  // The application's call must not queue behind an RDMA library's.
  if (PrivateFd::SlowOpening::UnderWay()) {
    socket.trigger().Postpone(Now(), kSlowOpeningPause);
    return Reason::kNone;
  }
  const std::optional<Socket::Identity> identity = socket.Identify();
  if (!identity) {
    candidate.ReportFailure(socket.reason());
    return Reason::kNone;
  }
  const auto& [tuple, is_opener] = *identity;
  if (!settings().AllowsPorts(tuple.opener.port, tuple.acceptor.port)) {
    socket.MarkPinned(Reason::kPortExcluded);
    return Reason::kNone;
  }
  candidate.end = {tuple, is_opener, socket.inode(), &socket};
  if (!is_opener) {
    // A running thread accepts a proposal for any socket that is listed.
    if (ProgressThread::Get().running() && HasIoUring())
      return Reason::kIoUring;
    const Lock lock(FdTable::mutex());
    if (candidate.socket.valid()) acceptors::List(socket, tuple);
  }
  return IsPaused(socket.fd()) ? Reason::kPaused : Submit(candidate);
}

}  // namespace

void RequestUpgrade(Socket& socket) {
  if (socket.trigger().SpareIsDue()) RequestSpare(socket);
  if (!socket.UpgradeIsDue()) return;
  const SignalDeferral deferral;
  if (!socket.trigger().Begin()) return;
  Candidate candidate{.socket = SocketRef(socket),
                      .service = socket.trigger().service(),
                      .is_early = socket.trigger().is_early()};
  const Reason reason = BeginAttempt(candidate);
  if (reason != Reason::kNone) candidate.ReportFailure(reason);
}

}  // namespace smcsock
