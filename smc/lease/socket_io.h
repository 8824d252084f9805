// Carries out a LeaseDriver's steps on a real socket and transport.

#ifndef SMCSOCK_SMC_LEASE_SOCKET_IO_H_
#define SMCSOCK_SMC_LEASE_SOCKET_IO_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "linkgroup/outbox.h"
#include "smc/lease/lease_io.h"
#include "smc/lease/lease_site.h"
#include "smc/ring/transport.h"
#include "smc/tcp/ownership.h"

namespace smcsock {

class SocketIo final : public LeaseIo {
 public:
  // Where notices go.
  struct Channel {
    std::shared_ptr<linkgroup::Outbox> outbox;
    uint64_t wire_id = 0;
  };

  // A lease that only reads a tail has neither transport nor channel.
  SocketIo(LeaseSite site, Transport* transport, Channel channel,
           bool is_inline);

  // Until this, and after Detach, the socket is not ours.
  void Attach() { attached_ = true; }
  void Detach() { attached_ = false; }
  bool attached() const { return attached_; }
  // Notes them on a socket that other processes may hold.
  void SetHazards(ownership::Hazards hazards);
  // A relative may have noted that one since we last did.
  void ForgetReceivingNote() { noted_.receiving = true; }
  ownership::Hazards hazards() const { return hazards_; }

  // An inline lease leaves its notices in the ring's header, and repeats an
  // Ending on the channel only if the peer's progress thread must act on it.
  void ReadNoticesInRing(
      absl::FunctionRef<void(const Notice&)> on_notice) const;
  void FlushEnding(bool needs_peer);

  Rings LookAtRings() override;
  bool TcpIsOver() override;
  TcpInput& tcp_input() override { return site_.tcp; }
  Prepared PrepareToReceive() override;
  Prepared PrepareToSend() override;
  bool Switch(uint64_t tcp_offset) override;
  bool PrepareToResend(uint64_t tcp_offset) override;
  Written EndWriting(bool offer_resend) override;
  size_t Resend(uint64_t from) override;
  bool ResendIsRefused() override;
  bool ReaderHasAll() override;
  bool Cut(uint64_t from, uint64_t cut) override;
  bool CutLanded() override;
  void Tell(Notice::Type type) override;
  bool Announce(const Ending& ending, Reason reason) override;
  void Reset(Reason reason) override;
  void ResetAtEnd() override;

 private:
  int fd() const { return site_.tcp.fd(); }

  const LeaseSite site_;
  Transport* const transport_;
  const Channel channel_;
  const bool is_inline_;
  std::optional<Notice> unsent_ending_;
  Relaxed<bool> attached_;
  size_t first_window_ = 0;
  ownership::Hazards hazards_;
  ownership::Hazards noted_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_SOCKET_IO_H_
