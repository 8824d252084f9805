// Lets a blocked read or write finish though its descriptor is closed.
//
// The kernel holds the socket for as long as a call lasts. Our calls go back to
// the descriptor between their steps. So while any is counted here, closing the
// socket's last descriptor leaves a private one, the keeper, which they go on
// with (Call::Follow). The last of them to end closes it.

#ifndef SMCSOCK_SMC_IO_BLOCKED_CALL_H_
#define SMCSOCK_SMC_IO_BLOCKED_CALL_H_

#include <optional>
#include <utility>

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
    if (pass_) return;
    outer_ = std::exchange(own_, {.socket = &socket_});
    pass_.emplace(socket_.blocked_calls().count);
  }

  // Whether any call needs a keeper. If the closer's own thread has one, then a
  // signal handler is closing, and the kernel would have ended that call.
  static bool OutlastsClose(Socket& socket) {
    const bool is_own = own_.socket == &socket;
    if (is_own) own_.closed = true;
    return socket.blocked_calls().count.calls() > (is_own ? 1 : 0);
  }
  static bool ClosedByHandler() { return own_.closed; }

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
  // The innermost call of this thread that is counted.
  struct Own {
    const Socket* socket;
    bool closed;
  };
  struct End {
    void operator()() const {
      if (!self->pass_) return;
      self->pass_.reset();
      own_ = self->outer_;
      CloseKeeperIfUnused(self->socket_);
    }
    BlockedCall* self;
  };

  static inline SMCSOCK_THREAD_LOCAL Own own_ = {};

  Socket& socket_;
  Own outer_{};
  std::optional<Gate::Pass> pass_;
  const OnJump<End> on_jump_{End{this}};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_BLOCKED_CALL_H_
