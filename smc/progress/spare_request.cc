#include "smc/progress/spare_request.h"

#include <optional>

#include "base/allocator.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "smc/progress/candidate.h"
#include "smc/progress/kernel_queues.h"
#include "smc/progress/progress_thread.h"
#include "smc/socket/lease_slot.h"
#include "smc/socket/pause.h"

namespace smcsock {
namespace {

// That check costs more than all the rest of a spare lease.
constexpr Nanos kQueueCheckInterval = 100 * kMillisecond;

std::optional<Candidate> Nominate(Socket& socket) {
  const SocketRef ref(socket);
  const std::optional<Socket::Identity> identity = socket.Identify();
  if (!identity) return std::nullopt;
  const auto& [tuple, is_opener] = *identity;
  if (!settings().AllowsPorts(tuple.opener.port, tuple.acceptor.port) ||
      IsPaused(socket.fd()) || HasIoUring(kQueueCheckInterval)) {
    return std::nullopt;
  }
  return Candidate{.socket = ref,
                   .end = {tuple, is_opener, socket.inode(), &socket},
                   .service = socket.trigger().service()};
}

// Returns false if the trigger should wait for more traffic.
bool Try(Socket& socket, ProgressThread& thread) {
  SpareTrigger& trigger = socket.trigger().spare();
  if (trigger.offered()) {
    thread.Borrow([](ControlPlane& plane) { plane.Pass(Now()); });
    return true;
  }
  bool done = false;
  thread.Borrow([&](ControlPlane& plane) {
    if (socket.role() != Socket::Role::kOpener && !plane.HasRecentOffers(Now()))
      return;
    const std::optional<Candidate> candidate = Nominate(socket);
    if (!candidate) return;
    if (!candidate->end.is_opener) {
      done = plane.Answer(*candidate, Now());
      return;
    }
    done = plane.Offer(*candidate, Now());
    if (done && !socket.leased()) trigger.OnOffered();
  });
  return done;
}

}  // namespace

void RequestSpare(Socket& socket) {
  ProgressThread& thread = ProgressThread::Get();
  const bool possible =
      (socket.role() == Socket::Role::kOpener ? thread.may_offer()
                                              : thread.may_answer()) &&
      !socket.pinned() && upgrades_suspended == 0 &&
      !SignalDeferral::Inside() && !SignalDeferral::InHandler() &&
      !MemoryIsShort() &&
      // The call must not queue behind an RDMA library's.
      !PrivateFd::SlowOpening::UnderWay();
  if (possible) {
    const SignalDeferral deferral;
    if (Try(socket, thread)) return;
  }
  socket.trigger().spare().Postpone(socket.trigger().worth());
}

}  // namespace smcsock
