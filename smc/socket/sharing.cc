#include "smc/socket/sharing.h"

#include <optional>
#include <utility>

#include "base/signal_deferral.h"
#include "smc/socket/lease_slot.h"
#include "smc/state/publisher.h"
#include "smc/tcp/ownership.h"

namespace smcsock {
namespace {

using ownership::Wish;

Wish WishOf(Socket& socket) {
  std::optional<Tail>& inherited = socket.sharing().inherited;
  if (!inherited && socket.lease() == nullptr) {
    if (const auto offer = ownership::FindOfferedTail(socket.fd())) {
      inherited = Tail::Open(offer->pid, offer->file);
    }
  }
  if (inherited && inherited->ring().header->finished()) inherited.reset();
  return inherited || socket.lease() != nullptr ? Wish::kWritesEnded
                                                : Wish::kEverything;
}

// Under both locks. False if the owner must act first.
bool TryClaim(Socket& socket) {
  Socket::Sharing& sharing = socket.sharing();
  const std::optional<ownership::Claimed> claimed =
      ownership::TryClaim(socket.fd(), WishOf(socket));
  if (!claimed) return false;
  socket.Publish();
  if (claimed->abandoned) sharing.took_over = true;
  // An owner that has died or stopped could not put the settings back.
  socket.tcp().keep_alive().Stop(socket.fd());
  if (sharing.inherited) {
    AttachTail(socket, *std::exchange(sharing.inherited, std::nullopt),
               Reason::kShared);
  }
  if (claimed->broken && socket.lease() == nullptr) {
    state::CountReset(/*peer_died=*/false);
    socket.tcp().Reset();
  } else if (claimed->broken) {
    socket.lease()->driver().handover().OnFault();
    socket.lease()->Advance();
    DetachIfFinished(socket);
  }
  // Last, since other threads then go straight to the gates.
  std::atomic_thread_fence(std::memory_order_release);
  sharing.has_lock = claimed->locked;
  sharing.needs_claim = !claimed->locked;
  return true;
}

bool InUse(Socket& socket) {
  const Lock lock(socket.watchers().mutex());
  return socket.tx().gate.busy() || socket.rx().gate.busy() ||
         socket.watchers().HasSleepingRegistration();
}

}  // namespace

void BeforeFork(Socket& socket) {
  Socket::Sharing& sharing = socket.sharing();
  if (socket.shared() && !sharing.needs_claim && !socket.leased()) return;
  const Socket::Locked locked(socket);
  socket.tcp().MarkShared();
  if (socket.lease() != nullptr) socket.lease()->ShareTail();
  if (sharing.has_lock) return;
  // Whoever is inside a call already cannot be told to claim first.
  if (!InUse(socket) || !TryClaim(socket)) sharing.needs_claim = true;
}

void MarkShared(Socket& socket) {
  const SignalDeferral deferral;
  const Socket::Locked locked(socket);
  socket.tcp().MarkShared();
  socket.sharing().needs_claim = !socket.sharing().has_lock;
}

void Relock(Socket& socket) {
  {
    const SignalDeferral deferral;
    const Socket::Locked locked(socket);
    if (const PrivateFd& file = socket.sharing().offered_tail) {
      ownership::OfferTail(socket.fd(), file.get());
    }
    if (socket.lease() != nullptr && !socket.lease()->tail_only()) {
      ownership::Reacquire(socket.fd());
      if (!socket.shared()) return;
      // Another thread may have forked while we had no locks.
      socket.lease()->driver().Want(Socket::Need::kEndLazily, Reason::kShared);
      socket.lease()->OnRelocked();
      socket.lease()->Advance();
      return DetachIfFinished(socket);
    }
    if (!std::exchange(socket.sharing().has_lock, false) || !socket.shared()) {
      return;
    }
    socket.sharing().needs_claim = true;
  }
  Claim(socket);
}

void ClaimNow(Socket& socket, Reason reason) {
  for (;;) {
    Wish wish{};
    {
      const SignalDeferral deferral;
      // Under the locks, so as never to downgrade a lease's write lock.
      const Socket::Locked locked(socket);
      if (!socket.sharing().needs_claim || TryClaim(socket)) return;
      wish = WishOf(socket);
    }
    ownership::AwaitClaim(socket.fd(), wish, reason);
  }
}

}  // namespace smcsock
