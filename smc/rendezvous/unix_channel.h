// A control channel on one host: a SOCK_SEQPACKET Unix socket.

#ifndef SMCSOCK_SMC_RENDEZVOUS_UNIX_CHANNEL_H_
#define SMCSOCK_SMC_RENDEZVOUS_UNIX_CHANNEL_H_

#include <utility>

#include "base/mutex.h"
#include "base/private_fd.h"
#include "linkgroup/control_channel.h"

namespace smcsock {

class UnixChannel final : public linkgroup::ControlChannel {
 public:
  explicit UnixChannel(PrivateFd socket) : socket_(std::move(socket)) {}

  int fd() const override { return socket_.get(); }
  Result Send(Bytes message, int fd) override;
  Result Receive(linkgroup::ControlMessage& message) override;
  bool PeerReadEverything() const override { return !lost_message_; }

 private:
  PrivateFd socket_;
  Relaxed<bool> lost_message_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RENDEZVOUS_UNIX_CHANNEL_H_
