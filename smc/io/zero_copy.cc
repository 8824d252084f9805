#include "smc/io/zero_copy.h"

#include <algorithm>

#include "base/signal_deferral.h"
#include "smc/io/call.h"
#include "smc/socket/lease.h"

namespace smcsock {

RingLoan Reserve(Socket& socket, size_t size) {
  const SignalDeferral deferral;
  const Lock lock(socket.tx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || lease->tx_path() != Lease::Path::kRing) return {};
  if (lease->Room() < size) lease->link().Poll();
  return {lease->TxSpan(lease->produced(), std::min(size, lease->Room())),
          lease->produced(), lease->shared_from_this()};
}

bool Commit(Socket& socket, const RingLoan& loan, size_t size) {
  const SignalDeferral deferral;
  {
    const Lock lock(socket.tx().mutex);
    Lease* lease = socket.lease();
    if (lease == nullptr || lease != loan.lease.get() ||
        lease->tx_path() != Lease::Path::kRing ||
        lease->produced() != loan.position || !lease->Commit(size)) {
      return false;
    }
    CountRingBytes(*lease, socket.record().sent, size);
    lease->MarkActive();
    if (!lease->ReaderHasCut()) return true;
  }
  socket.Advance();
  return true;
}

RingLoan View(Socket& socket) {
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || lease->rx_path() != Lease::Path::kRing) return {};

  const Bytes bytes = lease->RxSpan(lease->consumed(), lease->Fetch(1));
  return {{const_cast<std::byte*>(bytes.data()), bytes.size()},
          lease->consumed(),
          lease->shared_from_this()};
}

bool Consume(Socket& socket, const RingLoan& loan, size_t size) {
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || lease != loan.lease.get() || !lease->steady() ||
      lease->consumed() != loan.position || !lease->Consume(size)) {
    return false;
  }
  CountRingBytes(*lease, socket.record().received, size);
  lease->MarkActive();
  return true;
}

}  // namespace smcsock
