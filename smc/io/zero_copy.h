// Writing and reading in place. Neither waits, and each gives nothing when the
// ring cannot serve just now; Send and Receive then do the job with a copy.

#ifndef SMCSOCK_SMC_IO_ZERO_COPY_H_
#define SMCSOCK_SMC_IO_ZERO_COPY_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/bytes.h"
#include "smc/socket/socket.h"

namespace smcsock {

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
// Send them from the loan instead.
[[nodiscard]] bool Commit(Socket& socket, const RingLoan& loan, size_t size);

// The next contiguous unread bytes.
RingLoan View(Socket& socket);
// Takes the first `size` of them. If it returns false, nothing was taken:
// Receive them with MSG_TRUNC, which discards their copies from TCP.
[[nodiscard]] bool Consume(Socket& socket, const RingLoan& loan, size_t size);

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_ZERO_COPY_H_
