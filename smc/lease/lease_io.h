// What a LeaseDriver does to the world, apart from reading. SocketIo does it to
// a socket and a transport, and the model to a few bytes of state.

#ifndef SMCSOCK_SMC_LEASE_LEASE_IO_H_
#define SMCSOCK_SMC_LEASE_LEASE_IO_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/reason.h"
#include "smc/protocol/notice.h"
#include "smc/tcp/tcp_input.h"

namespace smcsock {

class LeaseIo {
 public:
  struct Rings {
    bool peer_dead = false;
    bool link_failed = false;
    bool broken = false;  // The peer sent an impossible cursor.
    bool end_requested = false;
  };
  // Whether a direction can switch, and at which TCP offset.
  struct Prepared {
    enum class When : uint8_t { kLater, kNow, kNever };
    When when = When::kLater;
    uint64_t offset = 0;
  };
  struct Written {
    uint64_t end = 0;
    std::optional<uint64_t> resend_from;  // Null if the reader's is impossible.
  };

  // Takes in what the peer has sent on the link.
  virtual Rings LookAtRings() = 0;
  // Whether TCP has been reset, or has ended in both directions.
  virtual bool TcpIsOver() = 0;
  virtual TcpInput& tcp_input() = 0;

  // Each keeps the application's calls out of the kernel from then on.
  virtual Prepared PrepareToReceive() = 0;
  virtual Prepared PrepareToSend() = 0;
  // False if the link has no room.
  [[nodiscard]] virtual bool Switch(uint64_t tcp_offset) = 0;

  // False if somebody else has written to TCP since the switch, or may.
  [[nodiscard]] virtual bool PrepareToResend(uint64_t tcp_offset) = 0;
  virtual Written EndWriting(bool offer_resend) = 0;
  // Sends the ring's bytes from `from` on TCP, without blocking. Returns how
  // many no longer need sending.
  virtual size_t Resend(uint64_t from) = 0;
  // Whether the peer's kernel answers them with a reset. Waits briefly for
  // that.
  virtual bool ResendIsRefused() = 0;
  // Whether all our bytes are in the ring of a reader that is sure to read it.
  virtual bool ReaderHasAll() = 0;
  // Tells the reader that the re-send which began at `from` stops at `cut`.
  // False if that cannot be done now.
  [[nodiscard]] virtual bool Cut(uint64_t from, uint64_t cut) = 0;
  // Whether later bytes on TCP can no longer overtake that word.
  virtual bool CutLanded() = 0;

  virtual void Tell(Notice::Type type) = 0;
  // On the link and on the control channel. False if the link had no room.
  [[nodiscard]] virtual bool Announce(const Ending& ending, Reason reason) = 0;

  virtual void Reset(Reason reason) = 0;
  // The application is to see a reset once it has read what TCP has.
  virtual void ResetAtEnd() = 0;

 protected:
  ~LeaseIo() = default;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_LEASE_IO_H_
