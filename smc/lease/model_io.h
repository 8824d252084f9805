// The model's stand-in for SocketIo and the two transports, at one end.

#ifndef SMCSOCK_SMC_LEASE_MODEL_IO_H_
#define SMCSOCK_SMC_LEASE_MODEL_IO_H_

#include <cstddef>
#include <cstdint>

#include "base/reason.h"
#include "smc/lease/lease_io.h"
#include "smc/lease/model_state.h"
#include "smc/lease/model_tcp.h"
#include "smc/protocol/notice.h"
#include "smc/ring/ring_header.h"

namespace smcsock::model {

// Each shows that one of the model's checks can fail.
enum class Mistake : uint8_t {
  kNone,
  kResendOneTooMany,
  kEmptyRingAtDeath,
  kNeverReset,
  kTakeChannelLossForDeath,
  kResendNothing,
  kInsistOnResend,
  kCallRingBroken,
  kCutWithoutAWord,
};

// Load needs a header that is all zero.
void Load(const Header& from, RingHeader& to);
Header Save(const RingHeader& from);
Ending EndingIn(Message message);
// What a post does to the ring that it lands in.
void Land(Message post, Header& ring);

class Io final : public LeaseIo {
 public:
  Io(State& state, int side, bool rdma, Mistake mistake)
      : state_(state),
        self_(state.ends[side]),
        peer_(state.ends[1 - side]),
        tcp_(self_, peer_),
        rdma_(rdma),
        mistake_(mistake) {}

  Tcp& tcp() { return tcp_; }
  bool peer_is_dead() const { return !rdma_ && peer_.killed; }
  bool did_reset() const { return did_reset_; }
  // Writes one byte to the ring. False if the link has no room.
  [[nodiscard]] bool Commit();
  bool WritesLanded();

  Rings LookAtRings() override;
  bool TcpIsOver() override { return attached() && tcp_.over(); }
  bool ResendIsRefused() override { return TcpIsOver(); }
  TcpInput& tcp_input() override { return tcp_; }
  Prepared PrepareToReceive() override;
  Prepared PrepareToSend() override;
  bool Switch(uint64_t tcp_offset) override;
  bool PrepareToResend(uint64_t /*tcp_offset*/) override { return true; }
  Written EndWriting(bool offer_resend) override;
  size_t Resend(uint64_t from) override;
  bool ReaderHasAll() override;
  bool Cut(uint64_t from, uint64_t cut) override;
  bool CutLanded() override;
  void Tell(Notice::Type type) override;
  bool Announce(const Ending& ending, Reason reason) override;
  void Reset(Reason reason) override;
  void ResetAtEnd() override { self_.kept_error = true; }

 private:
  bool attached() const { return self_.lease != End::Lease::kRefused; }
  void Notify(Message notice);
  bool Post(Message post);
  bool RepeatRefused();

  State& state_;
  End& self_;
  End& peer_;
  Tcp tcp_;
  const bool rdma_;
  const Mistake mistake_;
  bool did_reset_ = false;
};

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_MODEL_IO_H_
