// Keeps the later parts of a call away from whatever gets its descriptor's
// number next.
//
// The kernel looks a descriptor up once for a whole call. We may need several
// system calls, and another thread can close and reuse the number just after we
// have checked it. But sendmsg and recvmsg read their header only after they
// have looked the number up, so it is enough that close spoils the header
// first.

#ifndef SMCSOCK_SMC_IO_VOID_ON_CLOSE_H_
#define SMCSOCK_SMC_IO_VOID_ON_CLOSE_H_

#include <sys/socket.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/signal_deferral.h"
#include "smc/io/call.h"
#include "smc/lease/watch_list.h"

namespace smcsock {

// While it lives, closing the call's descriptor makes the kernel refuse
// `message`. A system call that has begun is not affected.
class VoidOnClose final : private Watcher {
 public:
  VoidOnClose(const Call& call, msghdr& message)
      : call_(call), message_(message) {
    const SignalDeferral deferral;
    call.socket.watchers().AddSleeper(*this);
    OnNews(0);
  }
  ~VoidOnClose() noexcept(false) { Leave{this}(); }
  VoidOnClose(const VoidOnClose&) = delete;
  VoidOnClose& operator=(const VoidOnClose&) = delete;

 private:
  struct Leave {
    void operator()() const {
      const SignalDeferral deferral;
      self->call_.socket.watchers().RemoveSleeper(*self);
    }
    VoidOnClose* self;
  };

  void OnNews(uint32_t /*news*/) override {
    // One bit, so that the kernel cannot copy half of the change.
    constexpr size_t kTooManyPieces = size_t{1} << 30;
    if (call_.Closed()) std::atomic_ref(message_.msg_iovlen) |= kTooManyPieces;
  }

  const Call& call_;
  msghdr& message_;
  const OnJump<Leave> on_jump_{Leave{this}};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_IO_VOID_ON_CLOSE_H_
