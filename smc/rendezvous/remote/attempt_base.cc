#include "smc/rendezvous/remote/attempt_base.h"

#include <sys/epoll.h>

#include <utility>

#include "base/log.h"
#include "base/signal_deferral.h"
#include "base/sys.h"
#include "smc/rendezvous/remote/mac.h"
#include "smc/rendezvous/remote/rdma_availability.h"
#include "smc/rendezvous/remote/remote.h"
#include "smc/rendezvous/socket_owner.h"
#include "wr/verbs/device.h"

namespace smcsock::remote {
namespace {

// The key has proved the peer, which may then name any connection except one
// whose other end is here.
Reason VerifyConnection(const ConnectionEnd& end) {
  return IsInThisNamespace(end.here(), end.there()) ? Reason::kNoAnswer
                                                    : Reason::kNone;
}

}  // namespace

bool LoadLibraries() {
  const SignalDeferral deferral;
  // libibverbs comes first, so that it stays when librdmacm is unloaded.
  if (LoadMac() && wr::LoadVerbs() && CmLibrary::Load() != nullptr) return true;
  rdma_availability::NoteMissingLibrary();
  return false;
}

Started AttemptBase::Start(std::unique_ptr<AttemptBase> attempt) {
  const Reason reason = attempt->Prepare();
  if (reason == Reason::kNone) return {.attempt = std::move(attempt)};
  attempt->End(reason);
  return {.reason = reason};
}

Reason AttemptBase::Prepare() {
  reason_ = rdma_availability::CheckHost(key_);
  if (reason_ != Reason::kNone) return reason_;
  if (!LoadLibraries()) return Reason::kNoRdmaLibrary;
  epoll_ = PrivateFd::Open(
      [] { return sys::Call(SYS_epoll_create1, EPOLL_CLOEXEC); });
  if (!epoll_) return Reason::kNoDescriptors;
  if (!wr::VerbsSurviveFork()) return Reason::kKernel;

  reason_ = Begin();
  if (reason_ == Reason::kNoRdmaDevice) RecordSetback(Setback::kUnreachable);
  if (reason_ != Reason::kNone) return reason_;
  reason_ = Reason::kNoAnswer;
  started_ = Now();
  return Watch(cm_.fd(), EPOLLIN) ? Reason::kNone : Reason::kNoMemory;
}

Note AttemptBase::MakeNote(uint16_t port) const {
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
    std::unique_ptr<linkgroup::ControlChannel> channel) {
  const SignalDeferral deferral;
  Unwatch(channel->fd());
  const Route& route = cm_.route();
  FoundPeer found{
      .channel = std::move(channel),
      .devices = {.list = wr::OpenVerbsDevices(route.device, route.port,
                                               route.gid)},
      .traits = {.verify = VerifyConnection, .mode = state::Mode::kRdma}};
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
  rdma_availability::NoteSetback(peer(), setback, reason_);
}

bool AttemptBase::TimedOut() const {
  return !over_ && Now() - started_ >= kAttemptTime / 2;
}

}  // namespace smcsock::remote
