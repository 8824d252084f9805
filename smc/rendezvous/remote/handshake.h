// How both ends of a new control connection prove the key. Each sends a hello
// with a fresh nonce, answers the other's hello with a proof, and checks the
// other's proof. docs/rendezvous-rdma.md has the layouts.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_HANDSHAKE_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_HANDSHAKE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/private_fd.h"
#include "base/reason.h"
#include "linkgroup/control_channel.h"
#include "smc/key/key_file.h"
#include "smc/protocol/four_tuple.h"
#include "smc/rendezvous/remote/mac.h"

namespace smcsock::remote {

// The end of the application's connection that a process holds.
enum class Role : uint8_t { kOpener = 1, kAcceptor };

class Handshake {
 public:
  static constexpr size_t kHelloSize = 40;

  // `socket` is connected. Sends the hello.
  Handshake(PrivateFd socket, const key::Key& key, Role role,
            const FourTuple& tuple);

  int fd() const { return socket_.get(); }
  // Call when fd() is readable. Gives the channel, once, when the peer has
  // proved the key. Never reads past the proof.
  std::unique_ptr<linkgroup::ControlChannel> Step();
  // kNone unless it has failed. A peer that only hangs up is kNoAnswer.
  Reason failure() const { return failure_; }

 private:
  enum class Purpose : uint8_t { kProof = 1, kFrameKey };
  using Transcript =
      std::array<std::byte, 2 + 2 * kHelloSize + FourTuple::kWireSize>;

  Role peer_role() const;
  // What the MAC covers, for a proof or frame key of `sender`.
  Transcript Covered(Purpose purpose, Role sender) const;
  // Whether the first `size` bytes from the peer have arrived.
  bool Await(size_t size);
  Reason CheckHello() const;
  void Write(Bytes bytes);

  PrivateFd socket_;
  key::Key key_;
  Role role_;
  FourTuple tuple_;
  std::array<std::byte, kHelloSize> hello_{};
  std::array<std::byte, kHelloSize + kTagSize> input_{};
  size_t received_ = 0;
  Reason failure_ = Reason::kNone;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_HANDSHAKE_H_
