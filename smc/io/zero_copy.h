// Writing and reading in place. Each call gives nothing when the ring cannot
// serve just now; Send and Receive then do the job with a copy.
//
// A loan costs two locks and a reference, which is more than copying a few
// cache lines. So small messages have calls of their own, like those of
// quick.h.

#ifndef SMCSOCK_SMC_IO_ZERO_COPY_H_
#define SMCSOCK_SMC_IO_ZERO_COPY_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "base/bytes.h"
#include "base/mutex.h"
#include "base/signal_deferral.h"
#include "smc/socket/hand_back.h"
#include "smc/socket/socket.h"

namespace smcsock {

inline constexpr size_t kLargestCopied = 256;

// Part of a ring. It stays mapped, and is not reused, while this is held, even
// after a hand-back. Release it inside a SignalDeferral.
struct RingLoan {
  MutableBytes bytes;
  uint64_t position = 0;
  std::shared_ptr<Lease> lease;
};

// Up to `size` contiguous bytes of free space.
RingLoan Reserve(Socket& socket, size_t size);
// Publishes the first `size` of them. If it returns false, nothing was sent:
// Send them from the loan instead. Otherwise `room` is the contiguous space
// that is left.
[[nodiscard]] bool Commit(Socket& socket, const RingLoan& loan, size_t size,
                          size_t& room);

// Reserve, copy and Commit under one lock.
[[nodiscard, gnu::always_inline]] inline bool CommitCopy(Socket& socket,
                                                         Bytes bytes,
                                                         size_t& room) {
  const SignalDeferral deferral;
  {
    const Lock lock(socket.tx().mutex);
    Lease* lease = socket.lease();
    if (lease == nullptr || !lease->TakesWrites() ||
        socket.write_turn().taken()) {
      return false;
    }
    const MutableBytes space = lease->transport().Reserve(SIZE_MAX);
    if (space.size() < bytes.size()) return false;
    std::memcpy(space.data(), bytes.data(), bytes.size());
    if (!lease->Commit(bytes.size())) return false;
    room = space.size() - bytes.size();
    if (!lease->transport().ReaderMayHaveLeft()) [[likely]] {
      return true;
    }
  }
  ResendLastWrite(socket);
  return true;
}

// The next contiguous unread bytes. If they fit in `small` it copies them
// there, and otherwise it sets `loan`, which holds nothing yet. With no bytes,
// `loan` has the lease if its ring is merely empty, and `epoch` is the lease's.
Bytes View(Socket& socket, MutableBytes small, RingLoan& loan, uint32_t& epoch);
// Always in place.
inline RingLoan View(Socket& socket) {
  RingLoan loan;
  uint32_t epoch = 0;
  View(socket, {}, loan, epoch);
  return loan;
}

// For a loan that has its lease already, which takes no lock.
inline Bytes ViewAgain(RingLoan& loan) {
  if (!loan.lease->steady()) return {};
  const Transport& transport = loan.lease->transport();
  loan.position = transport.consumed();
  // The ring may grow, so its shape is read after the count.
  const size_t size = transport.Known();
  return loan.bytes = transport.rx().Span(loan.position, size);
}

// Blocks as `read` would on the empty ring of `loan`. Returns whether a signal
// has ended the call.
[[nodiscard]] bool AwaitBytes(Socket& socket, int fd, const RingLoan& loan,
                              uint32_t epoch);

// Takes `size` bytes that have been viewed, in `loan` if it holds any. If it
// returns false, nothing was taken: Receive them with MSG_TRUNC, which discards
// their copies from TCP.
[[nodiscard, gnu::always_inline]] inline bool Consume(Socket& socket,
                                                      const RingLoan& loan,
                                                      size_t size) {
  if (!socket.rx().gate.closed()) return false;
  const SignalDeferral deferral;
  const Lock lock(socket.rx().mutex);
  Lease* lease = socket.lease();
  if (lease == nullptr || !lease->steady()) return false;
  const Transport& transport = lease->transport();
  const bool there =
      loan.lease == nullptr
          ? transport.Known() >= size
          : lease == loan.lease.get() && transport.consumed() == loan.position;
  return there && lease->Consume(size);
}

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_ZERO_COPY_H_
