// A control channel on a stream socket. A frame is a two-byte length, the
// message, and a MAC. The MAC also covers the frame's number in its direction,
// which is not sent: so no frame can be dropped, repeated or moved.

#ifndef SMCSOCK_SMC_RENDEZVOUS_REMOTE_SIGNED_CHANNEL_H_
#define SMCSOCK_SMC_RENDEZVOUS_REMOTE_SIGNED_CHANNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/private_fd.h"
#include "linkgroup/control_channel.h"
#include "smc/key/key_file.h"
#include "smc/rendezvous/remote/mac.h"

namespace smcsock::remote {

class SignedChannel final : public linkgroup::ControlChannel {
 public:
  SignedChannel(PrivateFd socket, const key::Key& sending_key,
                const key::Key& receiving_key);
  ~SignedChannel() override;

  int fd() const override { return socket_.get(); }
  // A descriptor cannot cross hosts: passing one gives kClosed.
  Result Send(Bytes message, int fd) override;
  Result Flush() override;
  bool Delivered() const override;
  Result Receive(linkgroup::ControlMessage& message) override;
  bool CanFallSilent() const override { return true; }
  bool Silent() const override;

 private:
  // Offsets in a Direction's buffer, which has the number before the frame.
  static constexpr size_t kLengthAt = 8;
  static constexpr size_t kMessageAt = 10;

  // The two share nothing, so one thread may send while another receives.
  struct Direction {
    key::Key key;
    uint64_t frames = 0;
    std::array<std::byte, kMessageAt + linkgroup::kMaxControlMessage + kTagSize>
        buffer{};
    size_t done = kLengthAt;  // How far the socket has got in `buffer`.
  };

  PrivateFd socket_;
  Direction out_;
  size_t out_end_ = kLengthAt;
  Direction in_;
};

}  // namespace smcsock::remote

#endif  // SMCSOCK_SMC_RENDEZVOUS_REMOTE_SIGNED_CHANNEL_H_
