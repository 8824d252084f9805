#include "smc/rendezvous/local.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <utility>

#include "base/linger_guard.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/rendezvous/socket_owner.h"
#include "smc/rendezvous/unix_channel.h"
#include "wr/shm/device.h"

namespace smcsock::local {
namespace {

constexpr int kSocketType = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int kBacklog = 8;

const Endpoint& Here(const End& end) {
  return end.is_opener ? end.tuple.opener : end.tuple.acceptor;
}
const Endpoint& There(const End& end) {
  return end.is_opener ? end.tuple.acceptor : end.tuple.opener;
}

Probed Meet(const End& end, PrivateFd fd) {
  fd.MarkExposed();
  ucred peer{};
  socklen_t size = sizeof peer;
  if (sys::Call(SYS_getsockopt, fd.get(), SOL_SOCKET, SO_PEERCRED, &peer,
                &size) < 0) {
    return {std::nullopt, Reason::kKernel};
  }
  if (const Reason reason = Vouch(end, peer.uid); reason != Reason::kNone) {
    return {std::nullopt, reason};
  }
  return {Meeting{std::make_unique<UnixChannel>(std::move(fd)),
                  {wr::OpenShmDevice()},
                  peer.uid,
                  peer.pid}};
}

class LocalOffer final : public Attempt {
 public:
  LocalOffer(const End& end, PrivateFd listener)
      : end_(end), listener_(std::move(listener)) {}

  int fd() const override { return listener_.get(); }
  bool over() const override { return over_; }
  Reason reason() const override { return reason_; }

  std::optional<Meeting> Step() override {
    const LingerGuard guard;  // Open closes what it cannot keep.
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
    Probed met = Meet(end_, std::move(fd));
    if (!met.meeting) reason_ = met.reason;
    return std::move(met.meeting);
  }

 private:
  const End end_;
  const PrivateFd listener_;
  bool over_ = false;
  Reason reason_ = Reason::kNoAnswer;
};

}  // namespace

AbstractAddress OfferAddress(const FourTuple& tuple) {
  std::array<std::byte, FourTuple::kWireSize> key{};
  tuple.Encode(key);
  return {"smcsock/offer/", key};
}

bool IsLocal(const End& end) {
  constexpr size_t kFirstV4Byte = 12;
  constexpr uint8_t kLoopbackNet = 127;
  const Endpoint& there = There(end);
  return there.address == Here(end).address ||
         (there.IsV4() && there.address[kFirstV4Byte] == kLoopbackNet) ||
         SocketFinder().Find(there, Here(end)).has_value();
}

Reason Vouch(const End& end, uid_t uid) {
  const SocketFinder finder;
  if (!finder.valid()) {
    return PrivateFd::Spare() > 0 ? Reason::kKernel : Reason::kNoDescriptors;
  }
  // A socket from another network namespace could have a namesake in this one.
  const std::optional<SocketOwner> ours = finder.Find(Here(end), There(end));
  if (!ours || ours->inode != end.inode) return Reason::kKernel;
  const std::optional<SocketOwner> theirs = finder.Find(There(end), Here(end));
  // Without an inode it has not been accepted yet, or is closed.
  if (!theirs || theirs->inode == 0) return Reason::kNoAnswer;
  return theirs->uid == uid && !IsAmbiguousUid(uid) ? Reason::kNone
                                                    : Reason::kPeerUid;
}

Started Offer(const End& end) {
  PrivateFd listener = PrivateFd::Open(
      [] { return sys::Call(SYS_socket, AF_UNIX, kSocketType, 0); });
  if (!listener) return {nullptr, Reason::kNoDescriptors};
  listener.MarkExposed();
  const AbstractAddress name = OfferAddress(end.tuple);
  int64_t error = sys::Call(SYS_bind, listener.get(), &name.address, name.size);
  if (error == 0) error = sys::Call(SYS_listen, listener.get(), kBacklog);
  if (error < 0) {
    return {nullptr,
            error == -EADDRINUSE ? Reason::kNameTaken : Reason::kKernel};
  }
  return {std::make_unique<LocalOffer>(end, std::move(listener))};
}

Probed Probe(const End& end) {
  const AbstractAddress name = OfferAddress(end.tuple);
  bool refused = false;
  PrivateFd fd = PrivateFd::Open([&]() -> int64_t {
    const int64_t fd = sys::Call(SYS_socket, AF_UNIX, kSocketType, 0);
    refused =
        fd >= 0 && sys::Call(SYS_connect, fd, &name.address, name.size) < 0;
    if (refused) sys::Call(SYS_close, fd);
    return refused ? -1 : fd;
  });
  if (fd) return Meet(end, std::move(fd));
  return {std::nullopt, refused ? Reason::kNoAnswer : Reason::kNoDescriptors};
}

}  // namespace smcsock::local
