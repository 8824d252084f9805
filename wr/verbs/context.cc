#include "wr/verbs/context.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <cerrno>
#include <utility>

#include "base/sys.h"

namespace smcsock::wr::verbs {
namespace {

using Kind = AsyncEvent::Kind;

// Never destroyed, like every global of the library.
constinit std::vector<std::weak_ptr<Context>>* open_contexts = nullptr;

// The library keeps its descriptors in public fields, and reads them from there
// on every use. Hold the opening mutex.
void MoveOnto(const PrivateFd& reserved, int& fd) {
  if (sys::Call(SYS_dup3, fd, reserved.get(), O_CLOEXEC) < 0) return;
  sys::Call(SYS_close, std::exchange(fd, reserved.get()));
}

void SetNonBlocking(int fd) { sys::Call(SYS_fcntl, fd, F_SETFL, O_NONBLOCK); }

// The kernel refuses a context to other credentials than those that opened it.
uint64_t Credentials() {
  return sys::Call(SYS_geteuid) << 32 | sys::Call(SYS_getegid);
}

// Empty for events that we do not care for.
std::optional<AsyncEvent> Interpret(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_PORT_ERR:
      return AsyncEvent{.kind = Kind::kPortDown};
    case IBV_EVENT_PORT_ACTIVE:
      return AsyncEvent{.kind = Kind::kPortUp};
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      return AsyncEvent{.kind = Kind::kQpFatal,
                        .qpn = Qpn{event.element.qp->qp_num}};
    case IBV_EVENT_CQ_ERR:
      return AsyncEvent{
          .kind = Kind::kCqOverrun,
          .cq = static_cast<CompletionQueue*>(event.element.cq->cq_context)};
    case IBV_EVENT_DEVICE_FATAL:
      return AsyncEvent{.kind = Kind::kDeviceRemoved};
    default:
      return std::nullopt;
  }
}

}  // namespace

// dup3 refuses a number above the soft limit, where a lasting one might go.
PrivateFd ReserveFd() {
  PrivateFd fd = PrivateFd::OpenBriefly(
      [] { return sys::Call(SYS_eventfd2, 0, EFD_CLOEXEC); });
  rlimit limit{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  if (static_cast<rlim_t>(fd.get()) >= limit.rlim_cur) fd.Reset();
  return fd;
}

Context::Inbox::Inbox(Context& context, uint8_t port)
    : context_(context), port_(port) {
  const Lock lock(context.mutex_);
  context.inboxes_.push_back(this);
}

Context::Inbox::~Inbox() {
  const Lock lock(context_.mutex_);
  std::erase(context_.inboxes_, this);
}

std::optional<AsyncEvent> Context::Inbox::Take() {
  const Lock lock(context_.mutex_);
  if (events_.empty()) return std::nullopt;
  const AsyncEvent event = events_.front();
  events_.erase(events_.begin());
  empty_ = events_.empty();
  return event;
}

Context::Context(std::string name)
    : name_(std::move(name)),
      credentials_(Credentials()),
      command_fd_(ReserveFd()),
      event_fd_(ReserveFd()) {}

std::shared_ptr<Context> Context::Open(const std::string& device) {
  if (open_contexts == nullptr) {
    open_contexts = new std::vector<std::weak_ptr<Context>>;
  }
  std::erase_if(*open_contexts,
                [](const auto& weak) { return weak.expired(); });
  for (const std::weak_ptr<Context>& weak : *open_contexts) {
    std::shared_ptr<Context> context = weak.lock();
    if (context != nullptr && context->name_ == device && !context->removed_ &&
        context->credentials_ == Credentials()) {
      return context;
    }
  }
  std::shared_ptr<Context> context(new Context(device));
  if (!context->Start()) return nullptr;
  open_contexts->push_back(context);
  return context;
}

void Context::ForgetAllAfterFork() { open_contexts = nullptr; }

bool Context::Start() {
  if (!command_fd_ || !event_fd_) return false;
  ForEachDevice([this](ibv_device* device) {
    if (name_ != device->name) return;
    context_ = lib().ibv_open_device(device);
    if (context_ == nullptr) return;
    MoveOnto(command_fd_, context_->cmd_fd);
    MoveOnto(event_fd_, context_->async_fd);
    SetNonBlocking(context_->async_fd);
  });
  if (context_ == nullptr) return false;
  // Some drivers read the firmware's version from sysfs.
  const PrivateFd::SlowOpening opening;
  return lib().ibv_query_device(context_, &limits_) == 0;
}

Context::~Context() {
  if (context_ == nullptr) return;
  const ForeignCall call;
  const PrivateFd::SlowOpening opening;
  PrivateFd::Disown(command_fd_.Release());
  PrivateFd::Disown(event_fd_.Release());
  lib().ibv_close_device(context_);
}

ibv_comp_channel* Context::CreateChannel(const PrivateFd& fd) const {
  const PrivateFd::SlowOpening opening;
  ibv_comp_channel* channel = lib().ibv_create_comp_channel(context_);
  if (channel == nullptr) return nullptr;
  MoveOnto(fd, channel->fd);
  SetNonBlocking(channel->fd);
  return channel;
}

void Context::CollectEvents() {
  if (removed_) return;
  const ForeignCall call;
  ibv_async_event native{};
  errno = 0;
  while (lib().ibv_get_async_event(context_, &native) == 0) {
    // The object that it names cannot be destroyed until it is acknowledged.
    const std::optional<AsyncEvent> event = Interpret(native);
    const bool of_port = event && (event->kind == Kind::kPortDown ||
                                   event->kind == Kind::kPortUp);
    const int port = of_port ? native.element.port_num : 0;
    lib().ibv_ack_async_event(&native);
    if (event) Deliver(*event, port);
  }
  if (errno == EIO && !removed_) Deliver({.kind = Kind::kDeviceRemoved}, 0);
}

void Context::Deliver(const AsyncEvent& event, int port) {
  if (event.kind == Kind::kDeviceRemoved) removed_ = true;
  const Lock lock(mutex_);
  for (Inbox* inbox : inboxes_) {
    if (port != 0 && port != inbox->port_) continue;
    inbox->events_.push_back(event);
    inbox->empty_ = false;
  }
}

}  // namespace smcsock::wr::verbs
