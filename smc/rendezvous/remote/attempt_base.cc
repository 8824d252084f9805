#include "smc/rendezvous/remote/attempt_base.h"

#include <sys/epoll.h>
#include <sys/random.h>

#include <cerrno>
#include <utility>

#include "base/log.h"
#include "base/settings.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/rendezvous/remote/mac.h"
#include "smc/rendezvous/remote/proxy_check.h"
#include "smc/rendezvous/remote/rdma_availability.h"
#include "smc/rendezvous/remote/remote.h"
#include "smc/rendezvous/routes.h"
#include "smc/rendezvous/socket_owner.h"
#include "wr/verbs/device.h"

namespace smcsock::remote {
namespace {

// A call that has not come through by then is being dropped.
constexpr Nanos kCallTime = 2 * kSecond;

// The key has proved the peer, which may then name any connection except one
// whose other end is here.
Reason VerifyConnection(const ConnectionEnd& end) {
  return IsInThisNamespace(end.here(), end.there()) ? Reason::kNoAnswer
                                                    : Reason::kNone;
}

Reason FromErrno(int error) {
  switch (error) {
    case 0:
      return Reason::kNone;
    case EADDRINUSE:
      return Reason::kNegotiating;
    case EMFILE:
    case ENFILE:
      return Reason::kNoDescriptors;
    case ENOMEM:
      return Reason::kNoMemory;
    case EPROTONOSUPPORT:
      return Reason::kIwarp;
    default:
      return Reason::kNoRdmaDevice;
  }
}

bool LoadLibraries() {
  const SignalDeferral deferral;
  if (LoadMac() && wr::LoadVerbs()) return true;
  rdma_availability::NoteMissingLibrary();
  return false;
}

}  // namespace

Started AttemptBase::Start(std::unique_ptr<AttemptBase> attempt) {
  const Reason reason = attempt->Prepare();
  if (reason == Reason::kNone) return {.attempt = std::move(attempt)};
  attempt->End(reason);
  return {.reason = reason};
}

Reason AttemptBase::Prepare() {
  reason_ = rdma_availability::CheckHost(key_);
  if (reason_ == Reason::kKeyUnsafe || reason_ == Reason::kKeyInvalid) {
    key_fault_ = reason_;
    if (std::cmp_not_equal(
            sys::Call(SYS_getrandom, key_.data(), sizeof key_, GRND_NONBLOCK),
            sizeof key_)) {
      return key_fault_;
    }
  } else if (reason_ != Reason::kNone) {
    return reason_;
  }
  earlier_finding_ = rdma_availability::LastFinding(peer());
  if (!LoadLibraries()) return Reason::kNoRdmaLibrary;
  epoll_ = PrivateFd::Open(
      [] { return sys::Call(SYS_epoll_create1, EPOLL_CLOEXEC); });
  if (!epoll_) return Reason::kNoDescriptors;
  if (!wr::VerbsSurviveFork()) return Reason::kKernel;

  reason_ = Begin();
  if (reason_ == Reason::kNoRdmaDevice || reason_ == Reason::kIwarp)
    RecordSetback(Setback::kUnreachable);
  if (reason_ != Reason::kNone) return reason_;
  reason_ = Reason::kNoAnswer;
  started_ = Now();
  return Watch(cm_.fd(), EPOLLIN) ? Reason::kNone : Reason::kNoMemory;
}

Reason AttemptBase::Finding() const {
  if (key_fault_ != Reason::kNone) return key_fault_;
  return reason_ == Reason::kNoAnswer &&
                 Now() - kCallTime > awaiting_call_since_
             ? Reason::kControlBlocked
             : reason_;
}

// The two ends pause at different times, so an attempt that meets nobody says
// less than the one before.
Reason AttemptBase::reason() const {
  const Reason finding = Finding();
  return finding == Reason::kNoAnswer && earlier_finding_ != Reason::kNone
             ? earlier_finding_
             : finding;
}

Reason AttemptBase::Bind(wr::CmId& id, uint16_t port) const {
  const SignalDeferral deferral;
  const Reason reason = FromErrno(id.Bind(self().address, port));
  if (reason != Reason::kNone) return reason;
  return wr::AllowsPort(settings().rdma_devices.data(), id.route().device,
                        id.route().port)
             ? Reason::kNone
             : Reason::kNoRdmaDevice;
}

Reason AttemptBase::Resolve(wr::CmId& id) const {
  const Reason reason = Bind(id, 0);
  return reason != Reason::kNone
             ? reason
             : FromErrno(id.Resolve(peer().address, peer().port));
}

AttemptBase::Note AttemptBase::MakeNote(uint16_t port) const {
  constexpr uint32_t kMagic = 0x534d4351;  // "SMCQ"
  constexpr size_t kTupleAt = 8;
  Note note{};
  PutField<4>(note, 0, kMagic);
  PutField<2>(note, kPortAt, port);
  tuple_.Encode(MutableBytes(note).subspan(kTupleAt, FourTuple::kWireSize));
  return note;
}

bool AttemptBase::Watch(int fd, uint32_t events) {
  epoll_event event{.events = events};
  return sys::Call(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

void AttemptBase::Unwatch(int fd) {
  sys::Call(SYS_epoll_ctl, epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

Handshake AttemptBase::BeginHandshake(PrivateFd socket) const {
  return {std::move(socket), key_, role_, tuple_};
}

std::optional<FoundPeer> AttemptBase::Succeed(
    std::unique_ptr<linkgroup::ControlChannel> channel, wr::Route route) {
  const SignalDeferral deferral;
  Unwatch(channel->fd());
  route.ifindex =
      Routes()
          .OutgoingInterface({.source = self(), .destination = peer()})
          .value_or(0);
  const auto on_bad_path = [host = peer()](Reason reason) {
    rdma_availability::NoteSetback(
        host,
        reason == Reason::kPacketLoss ? Setback::kLossy : Setback::kNoLink,
        reason);
  };
  FoundPeer found{.channel = std::move(channel),
                  .devices = {.list = wr::OpenVerbsDevices(route),
                              .on_bad_path = on_bad_path},
                  .traits = {.verify = VerifyConnection,
                             .timestamp = CurrentTimestamp,
                             .check_timestamp = CheckTimestamp,
                             .mode = state::Mode::kRdma}};
  if (found.devices.list.empty()) {
    constexpr int kDescriptorsOfDevice = 2;
    End(PrivateFd::Spare() < kDescriptorsOfDevice ? Reason::kNoDescriptors
                                                  : Reason::kNoRdmaDevice);
    RecordSetback(Setback::kRefused);
    return std::nullopt;
  }
  End(Reason::kNone);
  rdma_availability::NoteSuccess(peer());
  return found;
}

void AttemptBase::End(Reason reason) {
  SMCSOCK_LOG(kDebug, "RDMA %s for ports %u>%u ends: %s",
              role_ == Role::kOpener ? "offer" : "probe", tuple_.opener.port,
              tuple_.acceptor.port,
              reason == Reason::kNone ? "found" : ReasonName(reason));
  reason_ = reason;
  over_ = true;
  cm_.Close();
}

void AttemptBase::RecordSetback(Setback setback) const {
  rdma_availability::NoteSetback(peer(), setback, Finding());
}

bool AttemptBase::TimedOut() const {
  return !over_ && Now() - started_ >= kAttemptTime / 2;
}

}  // namespace smcsock::remote
