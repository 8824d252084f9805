#include "smc/io/zero_copy.h"

#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "smc/socket/hand_back.h"

namespace smcsock {

RingLoan Reserve(Socket& socket, size_t size) {
  const SignalDeferral deferral;
  const Lock lock(socket.tx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || !lease->TakesWrites() ||
      socket.write_turn().taken()) {
    return {};
  }
  Transport& transport = lease->transport();
  if (transport.Room() < size) lease->events().Poll();
  // So that the caller's wait for room does not end at once.
  if (transport.Room() == 0) lease->push_back().OnRefused(transport.produced());
  return {transport.Reserve(size), transport.produced(), socket.slot().lease};
}

bool Commit(Socket& socket, const RingLoan& loan, size_t size) {
  const SignalDeferral deferral;
  {
    const Lock lock(socket.tx().mutex);
    Lease* lease = socket.lease();
    if (lease == nullptr || lease != loan.lease.get() ||
        !lease->TakesWrites() ||
        lease->transport().produced() != loan.position ||
        !lease->Commit(size)) {
      return false;
    }
    if (!lease->transport().ReaderMayHaveLeft()) return true;
  }
  ResendLastWrite(socket);
  return true;
}

RingLoan View(Socket& socket) {
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || lease->rx_path() != Lease::Path::kRing) return {};
  Transport& transport = lease->transport();
  const size_t size = transport.Fetch(1);
  if (!lease->steady() && !lease->ReadsRingOnly()) return {};
  return {transport.rx().Span(transport.consumed(), size), transport.consumed(),
          socket.slot().lease};
}

bool Consume(Socket& socket, const RingLoan& loan, size_t size) {
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  return lease != nullptr && lease == loan.lease.get() && lease->steady() &&
         lease->transport().consumed() == loan.position && lease->Consume(size);
}

}  // namespace smcsock
