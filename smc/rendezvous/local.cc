#include "smc/rendezvous/local.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <utility>

#include "base/abstract_address.h"
#include "base/linger_guard.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/rendezvous/shared/shared.h"
#include "smc/rendezvous/socket_owner.h"
#include "smc/rendezvous/unix_channel.h"
#include "wr/shm/device.h"

namespace smcsock::local {
namespace {

constexpr Nanos kOfferTime = 2 * kSecond;
constexpr int kSocketType = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int kBacklog = 8;

AbstractAddress OfferAddress(const FourTuple& tuple) {
  std::array<std::byte, FourTuple::kWireSize> key{};
  tuple.Encode(key);
  return {"smcsock/offer/", key};
}

// Gives kNone if `uid` owns the other end.
Reason VerifyOwner(const ConnectionEnd& end, uid_t uid, bool first_contact) {
  std::optional<SocketFinder> fresh;
  const SocketFinder& finder =
      first_contact ? fresh.emplace() : SocketFinder::Kept();
  // A socket from another network namespace could have a namesake in this one.
  const std::optional<SocketOwner> ours = finder.Find(end.here(), end.there());
  if (ours && ours->inode == 0) return Reason::kShutdown;
  if (!ours || ours->inode != end.inode) {
    return SocketFinder().ExplainMissing(end.here(), end.there(), end.inode);
  }
  // The peer is about to refuse us, who have changed user since the connection
  // was made.
  if (first_contact && ours->uid != sys::Call(SYS_geteuid))
    return Reason::kSandbox;
  const std::optional<SocketOwner> theirs =
      finder.Find(end.there(), end.here());
  // Without an inode it has not been accepted yet, or is closed.
  if (!theirs || theirs->inode == 0) return Reason::kNoAnswer;
  return theirs->uid == uid && !IsAmbiguousUid(uid) ? Reason::kNone
                                                    : Reason::kPeerUid;
}

// Makes a channel of a connected socket, if the right user is at its other end.
Started Authenticate(const ConnectionEnd& end, PrivateFd fd) {
  fd.MarkExposed();
  ucred peer{};
  socklen_t size = sizeof peer;
  if (sys::Call(SYS_getsockopt, fd.get(), SOL_SOCKET, SO_PEERCRED, &peer,
                &size) < 0) {
    return {.reason = Reason::kKernel};
  }
  const auto verify = [uid = peer.uid](const ConnectionEnd& each) {
    return VerifyOwner(each, uid, /*first_contact=*/false);
  };
  if (const Reason reason = VerifyOwner(end, peer.uid, /*first_contact=*/true);
      reason != Reason::kNone) {
    return {.reason = reason};
  }
  return {.found = FoundPeer{
              .channel = std::make_unique<UnixChannel>(std::move(fd)),
              .devices = {.list = {wr::OpenShmDevice()}, .links_share = true},
              .traits = {.verify = verify,
                         .mode = state::Mode::kShm,
                         .shares_memory = true,
                         .same_namespace = true,
                         .principal = peer.uid,
                         .pid = peer.pid}}};
}

class LocalOffer final : public Attempt {
 public:
  LocalOffer(const ConnectionEnd& end, PrivateFd listener)
      : end_(end), listener_(std::move(listener)) {}

  int fd() const override { return listener_.get(); }
  bool over() const override { return over_; }
  Reason reason() const override { return reason_; }

  std::optional<FoundPeer> Step() override {
    // Open closes a socket that it has no room for, which could linger.
    const LingerGuard guard;
    int64_t accepted = 0;
    PrivateFd fd = PrivateFd::Open([&] {
      return accepted = sys::Call(SYS_accept4, listener_.get(), nullptr,
                                  nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    });
    if (!fd) {
      over_ = accepted != -EAGAIN && accepted != -ECONNABORTED;
      if (over_) reason_ = Reason::kNoDescriptors;
      return std::nullopt;
    }
    Started caller = Authenticate(end_, std::move(fd));
    if (!caller.found) reason_ = caller.reason;
    return std::move(caller.found);
  }

 private:
  const ConnectionEnd end_;
  const PrivateFd listener_;
  bool over_ = false;
  Reason reason_ = Reason::kNoAnswer;
};

Started Offer(const ConnectionEnd& end) {
  PrivateFd listener = PrivateFd::OpenBriefly(
      [] { return sys::Call(SYS_socket, AF_UNIX, kSocketType, 0); });
  if (!listener) return {.reason = Reason::kNoDescriptors};
  listener.MarkExposed();
  const AbstractAddress name = OfferAddress(end.tuple);
  int64_t error = sys::Call(SYS_bind, listener.get(), &name.address, name.size);
  if (error == 0) error = sys::Call(SYS_listen, listener.get(), kBacklog);
  if (error < 0) {
    return {.reason =
                error == -EADDRINUSE ? Reason::kNameTaken : Reason::kKernel};
  }
  return {.attempt = std::make_unique<LocalOffer>(end, std::move(listener))};
}

Started Probe(const ConnectionEnd& end) {
  const AbstractAddress name = OfferAddress(end.tuple);
  bool refused = false;
  PrivateFd fd = PrivateFd::Open([&]() -> int64_t {
    const int64_t fd = sys::Call(SYS_socket, AF_UNIX, kSocketType, 0);
    refused =
        fd >= 0 && sys::Call(SYS_connect, fd, &name.address, name.size) < 0;
    if (refused) sys::Call(SYS_close, fd);
    return refused ? -1 : fd;
  });
  if (fd) return Authenticate(end, std::move(fd));
  return {.reason = refused ? Reason::kNoAnswer : Reason::kNoDescriptors};
}

}  // namespace

constinit const Strategy kStrategy{
    .applies =
        [](const ConnectionEnd& end) {
          return !shared::PeerIsElsewhere(end) &&
                 IsInThisNamespace(end.here(), end.there());
        },
    .obstacle = [](const ConnectionEnd&) { return Reason::kNone; },
    .offer = Offer,
    .probe = Probe,
    .reset_after_fork =
        [] {
          wr::ResetShmAfterFork();
          SocketFinder::ResetAfterFork();
        },
    .attempt_time = kOfferTime,
    .probe_is_immediate = true,
    .same_namespace = true,
    .exclusive = true};

}  // namespace smcsock::local
