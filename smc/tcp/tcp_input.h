// The receiving side of a TCP socket, as far as a hand-back needs it.

#ifndef SMCSOCK_SMC_TCP_TCP_INPUT_H_
#define SMCSOCK_SMC_TCP_TCP_INPUT_H_

#include <cstddef>
#include <cstdint>

namespace smcsock {

class TcpInput {
 public:
  struct State {
    uint64_t offset = 0;  // How much has been read, by anyone.
    size_t queued = 0;
    bool ended = false;  // By a FIN or a reset: nothing follows `queued`.
  };

  // `counted` is how much we know to have been read. The offset is no less.
  virtual State Look(uint64_t counted) = 0;
  // Drops up to `size` queued bytes, and returns how many.
  virtual size_t Discard(size_t size) = 0;
  // Keeps other processes from discarding between our Look and our Discard.
  // False if one of them is at it.
  [[nodiscard]] virtual bool TryLock() = 0;
  virtual void Unlock() = 0;

 protected:
  ~TcpInput() = default;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_TCP_TCP_INPUT_H_
