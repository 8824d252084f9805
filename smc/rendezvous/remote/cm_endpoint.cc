#include "smc/rendezvous/remote/cm_endpoint.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/private_fd.h"
#include "base/signal_deferral.h"
#include "base/sys.h"

namespace smcsock::remote {
namespace {

constexpr int kResolveMilliseconds = 2000;
// Bounds both the kernel's queue and the work of one Serve.
constexpr int kBacklog = 8;

class Address {
 public:
  explicit Address(const Endpoint& endpoint) { endpoint.ToSockaddr(storage_); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }

 private:
  sockaddr_storage storage_{};
};

Reason FromErrno(int error) {
  switch (error) {
    case EADDRINUSE:
      return Reason::kNegotiating;
    case EMFILE:
    case ENFILE:
      return Reason::kNoDescriptors;
    case ENOMEM:
      return Reason::kNoMemory;
    default:
      return Reason::kNoRdmaDevice;
  }
}

}  // namespace

Reason CmEndpoint::Open() {
  cm_ = CmLibrary::Load();
  if (cm_ == nullptr) return Reason::kNoRdmaLibrary;

  int error = EMFILE;
  PrivateFd fd = PrivateFd::Open([&] {
    channel_ = cm_->create_event_channel();
    if (channel_ == nullptr) error = errno;
    return channel_ != nullptr ? channel_->fd : -1;
  });
  const bool opened = static_cast<bool>(fd);
  if (channel_ != nullptr) channel_->fd = fd.Release();
  if (!opened) return FromErrno(error);
  sys::Call(SYS_fcntl, channel_->fd, F_SETFL, O_NONBLOCK);
  return cm_->create_id(channel_, &id_, nullptr, RDMA_PS_UDP) == 0
             ? Reason::kNone
             : FromErrno(errno);
}

void CmEndpoint::Close() {
  const SignalDeferral deferral;
  if (id_ != nullptr) cm_->destroy_id(std::exchange(id_, nullptr));
  if (channel_ == nullptr) return;
  const Lock lock(PrivateFd::opening_mutex());
  PrivateFd::Disown(channel_->fd);
  cm_->destroy_event_channel(std::exchange(channel_, nullptr));
}

Reason CmEndpoint::Listen(const Endpoint& local) {
  const SignalDeferral deferral;
  Reason reason = Open();
  if (reason != Reason::kNone) return reason;
  CmLibrary::WithDevice([&] {
    if (cm_->bind_addr(id_, Address(local).get()) != 0 ||
        cm_->listen(id_, kBacklog) != 0) {
      reason = FromErrno(errno);
    }
    return id_;
  });
  return reason;
}

Reason CmEndpoint::Ask(Endpoint local, const Endpoint& peer,
                       const Note& question) {
  const SignalDeferral deferral;
  if (const Reason reason = Open(); reason != Reason::kNone) return reason;
  question_ = question;
  local.port = 0;
  return cm_->resolve_addr(id_, Address(local).get(), Address(peer).get(),
                           kResolveMilliseconds) == 0
             ? Reason::kNone
             : FromErrno(errno);
}

bool CmEndpoint::Serve(absl::FunctionRef<Note(const Note&)> answer) {
  const SignalDeferral deferral;
  for (int i = 0; i < kBacklog; ++i) {
    const std::optional<Event> event = TakeEvent();
    if (!event) break;
    if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) return false;
    if (event->type != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    NoteRoute(*event->id);
    const Note note = answer(event->note);
    cm_->reject(event->id, note.data(), note.size());
    cm_->destroy_id(event->id);
  }
  return true;
}

CmEndpoint::Outcome CmEndpoint::TakeAnswer(Note& answer) {
  const SignalDeferral deferral;
  while (const std::optional<Event> event = TakeEvent()) {
    switch (event->type) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        NoteRoute(*id_);
        if (cm_->resolve_route(id_, kResolveMilliseconds) == 0) continue;
        break;
      case RDMA_CM_EVENT_ROUTE_RESOLVED:
        if (SendQuestion()) continue;
        break;
      case RDMA_CM_EVENT_UNREACHABLE:
      case RDMA_CM_EVENT_ESTABLISHED:
        // A positive status came from the peer, a negative one is an errno.
        if (event->status < 0) break;
        answer = event->note;
        return Outcome::kAnswered;
      default:
        break;
    }
    return Outcome::kUnreachable;
  }
  return Outcome::kPending;
}

std::optional<CmEndpoint::Event> CmEndpoint::TakeEvent() {
  std::optional<Event> taken;
  CmLibrary::WithDevice([&]() -> rdma_cm_id* {
    rdma_cm_event* event = nullptr;
    if (cm_->get_cm_event(channel_, &event) != 0) return nullptr;
    taken = Event{event->event, event->status, event->id, {}};
    const rdma_ud_param& data = event->param.ud;
    if (data.private_data != nullptr) {
      std::memcpy(taken->note.data(), data.private_data,
                  std::min<size_t>(data.private_data_len, sizeof(Note)));
    }
    cm_->ack_cm_event(event);
    return taken->id;
  });
  return taken;
}

void CmEndpoint::NoteRoute(const rdma_cm_id& id) {
  if (id.verbs == nullptr) return;
  route_.device = id.verbs->device->name;
  route_.port = id.port_num;
  std::ranges::copy(id.route.addr.addr.ibaddr.sgid.raw, route_.gid.begin());
}

bool CmEndpoint::SendQuestion() {
  rdma_conn_param parameters{.private_data = question_.data(),
                             .private_data_len = sizeof question_};
  return cm_->connect(id_, &parameters) == 0;
}

}  // namespace smcsock::remote
