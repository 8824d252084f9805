// The opener listens in rdma_cm, at the address and port of its TCP socket, and
// tells whoever asks about that connection where to open the control channel.

#include <sys/epoll.h>

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "smc/rendezvous/remote/attempt_base.h"
#include "smc/rendezvous/remote/control_socket.h"
#include "smc/rendezvous/remote/remote.h"

namespace smcsock::remote {
namespace {

class RemoteOffer final : public AttemptBase {
 public:
  explicit RemoteOffer(const FourTuple& tuple)
      : AttemptBase(tuple, Role::kOpener) {}
  ~RemoteOffer() override {
    if (TimedOut()) RecordSetback(Setback::kNotProbed);
  }

  std::optional<FoundPeer> Step() override {
    if (over()) return std::nullopt;
    if (!cm_.Serve([this](const Note& note) { return Answer(note); })) {
      End(Reason::kNoRdmaDevice);
      return std::nullopt;
    }
    AdmitCaller();
    for (std::optional<Handshake>& caller : callers_) {
      if (!caller) continue;
      if (auto channel = caller->Step()) return Succeed(std::move(channel));
      if (caller->failure() == Reason::kNone) continue;
      if (caller->failure() != Reason::kNoAnswer) reason_ = caller->failure();
      HangUp(caller);
    }
    return std::nullopt;
  }

 private:
  Reason Begin() override { return cm_.Listen(tuple_.opener); }

  // No TCP port is open until somebody asks for it.
  Note Answer(const Note& question) {
    if (question != MakeNote(0)) return {};
    if (!listener_.socket) listener_ = Listen(tuple_.opener);
    if (listener_.socket && !listening_) {
      listening_ = Watch(listener_.socket.get(), EPOLLIN);
    }
    if (!listening_) reason_ = Reason::kNoDescriptors;
    return listening_ ? MakeNote(listener_.port) : Note{};
  }

  // The oldest caller makes way, so that silent ones cannot hold every place.
  void AdmitCaller() {
    if (!listening_) return;
    Accepted accepted = AcceptFrom(listener_.socket.get(), tuple_.acceptor);
    if (accepted.stuck) {  // It would keep waking the thread.
      Unwatch(listener_.socket.get());
      listening_ = false;
      reason_ = Reason::kNoDescriptors;
    }
    if (!accepted.socket || !Watch(accepted.socket.get(), EPOLLIN)) return;
    std::optional<Handshake>& place = callers_[admitted_++ % callers_.size()];
    HangUp(place);
    place = BeginHandshake(std::move(accepted.socket));
  }

  // Closing alone would leave it in the set while a new child holds a copy.
  void HangUp(std::optional<Handshake>& caller) {
    if (caller) Unwatch(caller->fd());
    caller.reset();
  }

  Listener listener_;
  bool listening_ = false;
  std::array<std::optional<Handshake>, 4> callers_;
  size_t admitted_ = 0;
};

}  // namespace

Started Offer(const FourTuple& tuple) {
  return AttemptBase::Start(std::make_unique<RemoteOffer>(tuple));
}

}  // namespace smcsock::remote
