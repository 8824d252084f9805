// Lets a blocked read or write finish though its descriptor is closed.
//
// The kernel holds the socket for as long as a call lasts. Our calls go back to
// the descriptor between their steps. So while any is counted here, closing the
// socket's last descriptor leaves a private one, the keeper, which they go on
// with (Call::Follow). The last of them to end closes it.

#ifndef SMCSOCK_SMC_IO_BLOCKED_CALL_H_
#define SMCSOCK_SMC_IO_BLOCKED_CALL_H_

#include <optional>

#include "base/signal_deferral.h"
#include "smc/lease/gate.h"
#include "smc/socket/socket.h"

namespace smcsock {

class BlockedCall {
 public:
  explicit BlockedCall(Socket& socket) : socket_(socket) {}
  ~BlockedCall() noexcept(false) { End{this}(); }
  BlockedCall(const BlockedCall&) = delete;
  BlockedCall& operator=(const BlockedCall&) = delete;

  // Before a call that may block takes its first step outside the kernel.
  void Count() {
    if (!pass_) pass_.emplace(socket_.blocked_calls().count);
  }

  // The closer sets `close_keeper` and then looks at the count, and a call does
  // the reverse, so one of them sees both.
  static void CloseKeeperIfUnused(Socket& socket) {
    Socket::BlockedCalls& calls = socket.blocked_calls();
    if (calls.close_keeper == nullptr || calls.count.busy()) [[likely]] {
      return;
    }
    if (const auto close = calls.close_keeper.exchange(nullptr)) close(socket);
  }

 private:
  struct End {
    void operator()() const {
      if (!self->pass_) return;
      self->pass_.reset();
      CloseKeeperIfUnused(self->socket_);
    }
    BlockedCall* self;
  };

  Socket& socket_;
  std::optional<Gate::Pass> pass_;
  const OnJump<End> on_jump_{End{this}};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_BLOCKED_CALL_H_
