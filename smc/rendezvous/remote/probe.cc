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
  // Once the call is through, silence is one process's, not the host's.
  ~RemoteProbe() override {
    if (!TimedOut()) return;
    RecordSetback(handshake_ ? Setback::kRefused : Setback::kUnreachable);
  }

  std::optional<FoundPeer> Step() override {
    if (!over() && !calling_ && !handshake_) AwaitAnswer();
    if (!over() && calling_) AwaitConnection();
    if (over() || !handshake_) return std::nullopt;

    if (auto channel = handshake_->Step()) return Succeed(std::move(channel));
    if (const Reason failure = handshake_->failure();
        failure != Reason::kNone) {
      Fail(failure, failure == Reason::kNoAnswer ? Setback::kNotOffered
                                                 : Setback::kRefused);
    }
    return std::nullopt;
  }

 private:
  Reason Begin() override {
    return cm_.Ask(tuple_.acceptor, tuple_.opener, MakeNote(0));
  }

  void AwaitAnswer() {
    Note answer{};
    const CmEndpoint::Outcome outcome = cm_.TakeAnswer(answer);
    if (outcome == CmEndpoint::Outcome::kPending) return;
    if (outcome == CmEndpoint::Outcome::kUnreachable) {
      return Fail(Reason::kNoAnswer, Setback::kUnreachable);
    }
    const auto port = static_cast<uint16_t>(GetField<2>(answer, kPortAt));
    if (port == 0 || answer != MakeNote(port)) {
      return Fail(Reason::kNoAnswer, Setback::kNotOffered);
    }
    Unwatch(cm_.fd());
    cm_.Close();
    calling_ = StartConnecting(tuple_.acceptor, {tuple_.opener.address, port});
    if (!calling_ || !Watch(calling_.get(), EPOLLOUT)) {
      End(Reason::kNoDescriptors);
    }
  }

  // If the call failed, so does the handshake's first write.
  void AwaitConnection() {
    if (sys::PollNow(calling_.get(), POLLOUT) == 0) return;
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
