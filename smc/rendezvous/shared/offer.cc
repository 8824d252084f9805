#include "smc/rendezvous/shared/offer.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "base/linger_guard.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/rendezvous/shared/connection.h"
#include "smc/rendezvous/shared/folder.h"
#include "smc/rendezvous/shared/proof.h"
#include "smc/rendezvous/unix_channel.h"

namespace smcsock::shared {
namespace {

using Result = UnixChannel::Result;

// A new caller replaces the oldest, so silent ones do not block the true one.
constexpr size_t kMostCallers = 2;

class FolderOffer final : public Attempt {
 public:
  FolderOffer(const ConnectionEnd& end, const syn::Fields& syn,
              const Identity& self)
      : end_(end), syn_(syn), self_(self) {}

  Reason Open() {
    const Reason reason = file_.Create(NameOf(syn_));
    if (reason != Reason::kNone) return reason;
    events_ = PrivateFd::Open(
        [] { return sys::Call(SYS_epoll_create1, EPOLL_CLOEXEC); });
    return Watch(file_.listener()) ? Reason::kNone : Reason::kNoDescriptors;
  }

  int fd() const override { return events_.get(); }
  bool over() const override { return over_; }
  Reason reason() const override { return reason_; }

  std::optional<FoundPeer> Step() override {
    Accept();
    for (auto next = callers_.begin(); next != callers_.end();) {
      const auto caller = next++;
      std::optional<FoundPeer> found;
      if (!Serve(*caller, found)) callers_.erase(caller);
      if (found) return found;
    }
    return std::nullopt;
  }

 private:
  struct Caller {
    std::unique_ptr<UnixChannel> channel;
    OpenerProof proof;
    std::optional<Guess> guess;  // Set once we have answered.
  };

  bool Watch(int fd) const {
    const epoll_event event{EPOLLIN};
    return sys::Call(SYS_epoll_ctl, events_.get(), EPOLL_CTL_ADD, fd, &event) ==
           0;
  }

  void Accept() {
    if (sys::PollNow(file_.listener(), POLLIN) == 0) return;
    // Open closes a socket that it has no room for, which could linger.
    const LingerGuard guard;
    int64_t accepted = 0;
    PrivateFd fd = PrivateFd::Open([&] {
      return accepted = sys::Call(SYS_accept4, file_.listener(), nullptr,
                                  nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    });
    fd.MarkExposed();
    if (fd && Watch(fd.get())) {
      if (callers_.size() == kMostCallers) callers_.pop_front();
      callers_.emplace_back().channel =
          std::make_unique<UnixChannel>(std::move(fd));
    } else if (accepted != -EAGAIN && accepted != -ECONNABORTED) {
      over_ = true;
      reason_ = Reason::kNoDescriptors;
    }
  }

  // Returns whether to hear more from this caller.
  bool Serve(Caller& caller, std::optional<FoundPeer>& found) {
    linkgroup::ControlMessage message;
    const Result result = ReceiveFromStranger(*caller.channel, message);
    if (result == Result::kWouldBlock) return true;
    if (!caller.guess) {
      return result == Result::kDone && Reply(caller, message.bytes());
    }
    const std::optional<Proven> proven =
        result == Result::kDone ? caller.proof.Check(message.bytes())
                                : std::nullopt;
    if (proven) {
      found = caller.guess->Succeed(*proven, std::move(caller.channel));
    } else {
      reason_ = Reason::kUnproven;
    }
    return false;
  }

  bool Reply(Caller& caller, Bytes greeting) {
    if (!caller.guess.emplace(end_)) return false;
    const std::optional<Answer> answer =
        caller.proof.Reply(self_, syn_, file_.id(), greeting);
    return answer && caller.channel->Send(*answer, -1) == Result::kDone;
  }

  const ConnectionEnd end_;
  const syn::Fields syn_;
  const Identity& self_;
  OfferFile file_;
  PrivateFd events_;
  std::list<Caller> callers_;
  bool over_ = false;
  Reason reason_ = Reason::kNoAnswer;
};

}  // namespace

Started Offer(const ConnectionEnd& end) {
  const Evidence evidence = EvidenceOf(end);
  if (evidence.obstacle != Reason::kNone) return {.reason = evidence.obstacle};
  const Identity* self = OwnIdentity();
  if (self == nullptr) return {.reason = Reason::kKernel};
  auto offer = std::make_unique<FolderOffer>(end, evidence.syn, *self);
  if (const Reason reason = offer->Open(); reason != Reason::kNone) {
    return {.reason = reason};
  }
  return {.attempt = std::move(offer)};
}

}  // namespace smcsock::shared
