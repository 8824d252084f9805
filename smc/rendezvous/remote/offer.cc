// The opener listens in rdma_cm, at the address and port of its TCP socket, and
// tells whoever asks about that connection where to open the control channel.

#include <sys/epoll.h>

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "base/settings.h"
#include "smc/rendezvous/remote/attempt_base.h"
#include "smc/rendezvous/remote/control_socket.h"
#include "smc/rendezvous/remote/remote.h"

namespace smcsock::remote {
namespace {

// Bounds both the kernel's queue and the work of one step.
constexpr int kBacklog = 8;

class RemoteOffer final : public AttemptBase {
 public:
  explicit RemoteOffer(const FourTuple& tuple)
      : AttemptBase(tuple, Role::kOpener) {}
  ~RemoteOffer() override {
    if (TimedOut()) RecordSetback(Setback::kNotProbed);
  }

  std::optional<FoundPeer> Step() override {
    if (over()) return std::nullopt;
    if (!Serve() || !AwaitPath()) {
      End(Reason::kNoRdmaDevice);
      return std::nullopt;
    }
    AdmitCaller();
    for (std::optional<Handshake>& caller : callers_) {
      if (!caller) continue;
      if (auto channel = caller->Step())
        return Succeed(std::move(channel), path_finder_.route());
      if (caller->failure() == Reason::kNone) continue;
      if (caller->failure() != Reason::kNoAnswer) reason_ = caller->failure();
      HangUp(caller);
    }
    return std::nullopt;
  }

 private:
  Reason Begin() override {
    const Reason reason = Bind(cm_, tuple_.opener.port);
    if (reason != Reason::kNone) return reason;
    return cm_.Listen(kBacklog) == 0 ? Reason::kNone : Reason::kNoRdmaDevice;
  }

  // Answers some waiting questions. False if the device or address is gone.
  bool Serve() {
    for (int i = 0; i < kBacklog; ++i) {
      const std::optional<Event> event = cm_.TakeEvent();
      if (!event) break;
      if (event->kind == Event::Kind::kFailure) return false;
      if (event->kind == Event::Kind::kQuestion) {
        cm_.Answer(event->asker, Answer(event->note));
      }
    }
    return true;
  }

  // No TCP port is open until somebody asks for it.
  Note Answer(const Note& question) {
    if (question != MakeNote(0)) return {};
    if (!listener_.socket) {
      listener_ = Listen(tuple_.opener, settings().rdma_control_ports);
      if (!listener_.socket) {
        reason_ = PrivateFd::Spare() > 0 ? Reason::kControlBlocked
                                         : Reason::kNoDescriptors;
        return {};
      }
    }
    if (!has_path_ && path_finder_.fd() < 0) {
      reason_ = Resolve(path_finder_);
      if (reason_ != Reason::kNone || !Watch(path_finder_.fd(), EPOLLIN)) {
        if (reason_ == Reason::kNone) reason_ = Reason::kNoMemory;
        path_finder_.Close();
        return {};
      }
      reason_ = Reason::kNoAnswer;
    }
    if (has_path_) TakeCalls();
    return MakeNote(listener_.port);
  }

  // Each end follows its own host's path. False if there is none.
  bool AwaitPath() {
    while (path_finder_.fd() >= 0) {
      const std::optional<Event> event = path_finder_.TakeEvent();
      if (!event) break;
      if (event->kind == Event::Kind::kOther) continue;
      Unwatch(path_finder_.fd());
      path_finder_.Close();
      if (event->kind != Event::Kind::kPathFound) return false;
      has_path_ = true;
      awaiting_call_since_ = Now();
      TakeCalls();
    }
    return true;
  }

  void TakeCalls() {
    if (!listening_) listening_ = Watch(listener_.socket.get(), EPOLLIN);
    if (!listening_) reason_ = Reason::kNoMemory;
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
    awaiting_call_since_ = kNever;
    std::optional<Handshake>& place = callers_[admitted_++ % callers_.size()];
    HangUp(place);
    place = BeginHandshake(std::move(accepted.socket));
  }

  // Closing alone would leave it in the set while a new child holds a copy.
  void HangUp(std::optional<Handshake>& caller) {
    if (caller) Unwatch(caller->fd());
    caller.reset();
  }

  wr::CmId path_finder_;
  bool has_path_ = false;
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
