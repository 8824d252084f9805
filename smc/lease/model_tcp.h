// One end of the model's TCP connection. It behaves as Linux does.

#ifndef SMCSOCK_SMC_LEASE_MODEL_TCP_H_
#define SMCSOCK_SMC_LEASE_MODEL_TCP_H_

#include <cstddef>
#include <cstdint>

#include "smc/lease/model_state.h"
#include "smc/tcp/tcp_input.h"

namespace smcsock::model {

class Tcp final : public TcpInput {
 public:
  Tcp(End& self, End& peer) : self_(self), peer_(peer) {}

  size_t queued() const {
    return own().purged ? 0 : peer_.kernel.arrived - own().read;
  }
  bool input_ended() const { return own().fin_received || own().reset; }
  // A FIN that came before the peer's reset hides it from a reader.
  bool ends_in_error() const { return own().purged || !own().fin_received; }
  bool takes_writes() const { return !own().reset && !own().fin_sent; }
  // What poll reports as POLLERR or POLLHUP.
  bool over() const {
    return own().reset ||
           (own().fin_sent && (own().fin_received || own().shut_for_reading));
  }

  // False if the send buffer is full.
  [[nodiscard]] bool Send(uint8_t byte);
  uint8_t Receive() { return peer_.kernel.output[own().read++]; }
  void Close();
  void Abort();
  // Hands the peer our next byte, FIN or reset. False if there is none.
  bool Deliver();

  State Look(uint64_t counted) override;
  size_t Discard(size_t size) override;
  bool TryLock() override { return true; }
  void Unlock() override {}

 private:
  Kernel& own() const { return self_.kernel; }
  // Resets because of input that nobody will read.
  void RefuseInput();
  void Stop();

  End& self_;
  End& peer_;
};

}  // namespace smcsock::model

#endif  // SMCSOCK_SMC_LEASE_MODEL_TCP_H_
