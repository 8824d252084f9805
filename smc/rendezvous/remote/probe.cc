// The acceptor asks through rdma_cm whether the opener offers, and if it does,
// calls the port that it names.

#include <poll.h>
#include <sys/epoll.h>

#include <memory>
#include <optional>
#include <utility>

#include "base/sys.h"
#include "smc/rendezvous/remote/attempt_base.h"
#include "smc/rendezvous/remote/control_socket.h"
#include "smc/rendezvous/remote/remote.h"

namespace smcsock::remote {
namespace {

class RemoteProbe final : public AttemptBase {
 public:
  explicit RemoteProbe(const FourTuple& tuple)
      : AttemptBase(tuple, Role::kAcceptor) {}
  // Once the host has answered, silence says nothing of its other processes.
  ~RemoteProbe() override {
    if (!TimedOut()) return;
    RecordSetback(handshake_ || calling_ ? Setback::kRefused
                                         : Setback::kUnreachable);
  }

  std::optional<FoundPeer> Step() override {
    if (!over() && !calling_ && !handshake_) AwaitAnswer();
    if (!over() && calling_) AwaitConnection();
    if (over() || !handshake_) return std::nullopt;

    if (auto channel = handshake_->Step())
      return Succeed(std::move(channel), cm_.route());
    if (const Reason failure = handshake_->failure();
        failure != Reason::kNone) {
      Fail(failure, failure == Reason::kNoAnswer ? Setback::kNotOffered
                                                 : Setback::kRefused);
    }
    return std::nullopt;
  }

 private:
  Reason Begin() override { return Resolve(cm_); }

  void AwaitAnswer() {
    while (const std::optional<Event> event = cm_.TakeEvent()) {
      if (event->kind == Event::Kind::kAnswer) return OnAnswer(event->note);
      if (event->kind == Event::Kind::kFailure ||
          (event->kind == Event::Kind::kPathFound &&
           cm_.Ask(MakeNote(0)) != 0)) {
        return Fail(Reason::kNoAnswer, Setback::kUnreachable);
      }
    }
  }

  void OnAnswer(const Note& answer) {
    const auto port = static_cast<uint16_t>(GetField<2>(answer, kPortAt));
    if (port == 0 || answer != MakeNote(port)) {
      return Fail(Reason::kNoAnswer, Setback::kNotOffered);
    }
    Unwatch(cm_.fd());
    cm_.Close();
    awaiting_call_since_ = Now();
    calling_ = StartConnecting(tuple_.acceptor, {tuple_.opener.address, port});
    if (!calling_ || !Watch(calling_.get(), EPOLLOUT)) {
      End(Reason::kNoDescriptors);
    }
  }

  void AwaitConnection() {
    if (sys::PollNow(calling_.get(), POLLOUT) == 0) return;
    awaiting_call_since_ = kNever;
    if (sys::GetIntOption(calling_.get(), SOL_SOCKET, SO_ERROR) != 0) {
      return Fail(Reason::kControlBlocked, Setback::kRefused);
    }
    Unwatch(calling_.get());
    if (!Watch(calling_.get(), EPOLLIN)) return End(Reason::kNoMemory);
    handshake_ = BeginHandshake(std::move(calling_));
  }

  void Fail(Reason reason, Setback setback) {
    End(reason);
    RecordSetback(setback);
  }

  PrivateFd calling_;
  std::optional<Handshake> handshake_;
};

}  // namespace

Started Probe(const FourTuple& tuple) {
  return AttemptBase::Start(std::make_unique<RemoteProbe>(tuple));
}

}  // namespace smcsock::remote
