#include "smc/socket/lease_slot.h"

#include <poll.h>

#include <optional>
#include <utility>

#include "base/log.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "base/timing.h"
#include "smc/socket/pause.h"
#include "smc/socket/syn/echo.h"
#include "smc/socket/tcp_events.h"
#include "smc/tcp/heirs.h"
#include "smc/tcp/served.h"
#include "smc/tcp/tcp.h"

namespace smcsock {
namespace {

// `lease` may be null.
void SetLease(Socket& socket, std::shared_ptr<Lease> lease) {
  Transport* transport =
      lease != nullptr && !lease->tail_only() ? &lease->transport() : nullptr;
  const Lock lock(socket.watchers().mutex());
  socket.watchers().SetLease(lease.get(), transport);
  socket.slot().lease.swap(lease);
}

// No thread is there to hear from the writer, or to time its silence. Its word
// is sent before its bytes, so it is seldom far behind.
void AwaitWriter(Socket& socket, Lease& lease) {
  const Nanos deadline = Now() + timing::kBriefWait;
  while (lease.awaits_writer() && !lease.finished() && Now() < deadline) {
    sys::SleepFor(kMillisecond);
    lease.Advance();
  }
  if (lease.awaits_writer() &&
      !ownership::HasOwner(socket.fd(), ownership::Wish::kEverything)) {
    lease.driver().OnPeerGone(Reason::kPeerGone);
    lease.Advance();
  }
}

void Run(Socket& socket, bool check_tcp,
         absl::FunctionRef<void(Lease&)> action) {
  const SignalDeferral deferral;
  const Socket::Locked locked(socket);
  Lease* lease = socket.lease();
  if (lease == nullptr) return;
  action(*lease);
  lease->Advance(check_tcp);
  if (lease->tail_only()) AwaitWriter(socket, *lease);
  DetachIfFinished(socket);
}

}  // namespace

void Advance(Socket& socket, bool check_tcp) {
  Run(socket, check_tcp, [](Lease&) {});
}

void WithLease(Socket& socket, absl::FunctionRef<void(Lease&)> action) {
  Run(socket, false, action);
}

Reason FindObstacle(Socket& socket) {
  if (socket.unseen_waiter().found()) socket.MarkPinned(Reason::kForeignIo);
  if (socket.pinned()) return socket.reason();
  if (upgrades_suspended != 0) return suspension_reason;
  if (IsPaused(socket.fd())) return Reason::kPaused;
  if (socket.slot().holds.busy()) return Reason::kRareCall;
  if (socket.lease() != nullptr) return Reason::kNegotiating;
  if (socket.sharing().needs_claim) return Reason::kShared;
  if (!socket.tcp().IsIntact()) return Reason::kForeignIo;
  if (syn::MayEcho(socket)) return Reason::kNegotiating;
  // SHUT_RD leaves it established, but looking as if the peer had gone.
  if (!tcp::IsEstablished(socket.fd()) ||
      sys::PollNow(socket.fd(), POLLRDHUP) != 0) {
    return Reason::kShutdown;
  }
  if (socket.shared() && heirs::Exist(socket.fd())) return Reason::kExec;
  const state::Cause cause = served::FindKernelOption(socket.fd());
  socket.SetCause(cause);
  return cause ? Reason::kSocketOption : Reason::kNone;
}

Reason Attach(Socket& socket, std::shared_ptr<Lease> lease,
              ownership::OwnerId owner) {
  if (socket.lease() != nullptr) return Reason::kNegotiating;
  // First, so that whoever adds an obstacle after this look also hands back.
  socket.slot().leased = true;
  Reason reason = FindObstacle(socket);
  if (reason == Reason::kNone && !ownership::Acquire(socket.fd(), owner)) {
    reason = Reason::kShared;
  }
  if (reason == Reason::kNone) {
    socket.sharing().has_lock = true;
    if (!lease->tcp_watch().Start(socket.fd(), lease->id())) {
      ownership::Release(socket.fd());
      reason = Reason::kNoMemory;
    }
  }
  if (reason != Reason::kNone) {
    socket.slot().leased = false;
    return reason;
  }
  socket.Publish();
  socket.LoadBlocking();
  socket.tcp().set_corked(tcp::IsCorked(socket.fd()));
  const Nanos now = Now();
  if (socket.trigger().ring_was_full_within(timing::kRecurring, now)) {
    lease->push_back().OnRecurring(now);
  }
  if (lease->between_hosts() && socket.trigger().ring_was_full_within(
                                    timing::kRecurringBetweenHosts, now)) {
    lease->push_back().OnRecurringBetweenHosts();
  }
  socket.trigger().Upgraded(now);
  socket.unseen_waiter().OnNewLease(now);
  socket.SetReason(Reason::kNegotiating);
  SetLease(socket, std::move(lease));
  return Reason::kNone;
}

void AttachTail(Socket& socket, Tail tail, Reason reason) {
  socket.slot().leased = true;
  // A call that has seen the gate closed may be on its way out.
  while (!socket.rx().gate.TryClose()) sys::Relax();
  socket.LoadBlocking();
  const auto lease = std::make_shared<Lease>(
      socket.site(), std::move(tail),
      TcpEvents(socket.fd(), [&socket] { Advance(socket, true); }), reason);
  SetLease(socket, lease);
  lease->Begin(Reason::kNone);
  // A registration that cannot be adopted sees the bytes once TCP has them.
  if (!lease->finished()) (void)socket.watchers().AdoptAll();
  DetachIfFinished(socket);
}

void DetachIfFinished(Socket& socket) {
  const std::shared_ptr<Lease> lease = socket.slot().lease;
  if (lease == nullptr || !lease->finished()) return;
  const Reason reason = lease->reason();
  SMCSOCK_LOG(kInfo, "fd %d is on TCP: %s", socket.fd(), ReasonText(reason));
  SetLease(socket, nullptr);
  if (!lease->tail_only()) {
    lease->tcp_watch().Stop();
    ownership::Release(socket.fd());
    socket.trigger().CountLease(lease->Worth(ServiceHistory::kBytesPerCall),
                                lease->MostlySlept());
    socket.trigger().HandedBack(Now(), reason, lease->PaidForItself());
  }
  socket.SetReason(socket.pinned() ? socket.reason() : reason);
  if (lease->driver().handover().need() < Socket::Need::kClose) {
    if (std::optional<Tail> tail = lease->TakeTail()) {
      return AttachTail(socket, std::move(*tail), reason);
    }
  }
  if (const PrivateFd file = std::move(socket.sharing().offered_tail)) {
    ownership::WithdrawTail(socket.fd(), file.get());
  }
  socket.rx().gate.Open();
  socket.slot().leased = false;
}

}  // namespace smcsock
