#include "smc/io/zero_copy.h"

#include <cerrno>

#include "smc/io/call.h"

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

bool Commit(Socket& socket, const RingLoan& loan, size_t size, size_t& room) {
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
    room = lease->transport().Reserve(SIZE_MAX).size();
    if (!lease->transport().ReaderMayHaveLeft()) return true;
  }
  ResendLastWrite(socket);
  return true;
}

Bytes View(Socket& socket, MutableBytes small, RingLoan& loan,
           uint32_t& epoch) {
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || lease->rx_path() != Lease::Path::kRing) return {};
  epoch = lease->epoch();
  Transport& transport = lease->transport();
  const size_t size = transport.Fetch(1);
  if (!lease->steady() && !lease->ReadsRingOnly()) return {};
  const MutableBytes bytes = transport.rx().Span(transport.consumed(), size);
  if (!bytes.empty() && bytes.size() <= small.size()) {
    std::memcpy(small.data(), bytes.data(), bytes.size());
    return small.first(bytes.size());
  }
  loan.bytes = bytes;
  loan.position = transport.consumed();
  loan.lease = socket.slot().lease;
  return bytes;
}

bool AwaitBytes(Socket& socket, int fd, const RingLoan& loan, uint32_t epoch) {
  Call call(socket, fd, 0);
  Lease& lease = *loan.lease;
  if (!call.MayBlock() || !lease.steady()) return false;
  const SignalDeferral deferral;
  return call.Wait(socket.rx(), lease, epoch,
                   [&lease] { return lease.CanRead(); }) == -EINTR;
}

}  // namespace smcsock
