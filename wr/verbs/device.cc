#include "wr/verbs/device.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>

#include "base/mapping.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "wr/verbs/inventory.h"
#include "wr/verbs/library.h"
#include "wr/verbs/port.h"
#include "wr/verbs/port_choice.h"
#include "wr/verbs/queues.h"

namespace smcsock::wr {
namespace verbs {
namespace {

class VerbsRegion final : public MemoryRegion {
 public:
  VerbsRegion(Mapping mapping, ibv_mr* mr)
      : mapping_(std::move(mapping)), mr_(mr) {
    bytes_ = mapping_.bytes();
    lkey_ = Lkey{mr->lkey};
    rkey_ = Rkey{mr->rkey};
    remote_address_ = reinterpret_cast<uintptr_t>(mr->addr);
  }
  ~VerbsRegion() override {
    const ForeignCall call;
    lib().ibv_dereg_mr(mr_);
  }

 private:
  Mapping mapping_;
  ibv_mr* mr_;
};

class VerbsDomain final : public ProtectionDomain {
 public:
  VerbsDomain(const Port& port, ibv_pd* pd) : port_(port), pd_(pd) {}
  ~VerbsDomain() override {
    const ForeignCall call;
    lib().ibv_dealloc_pd(pd_);
  }

  Created<MemoryRegion> AllocateRegion(size_t size, uint32_t access) override {
    if (size == 0) return {.error = EINVAL};
    const ForeignCall call;
    // Shared, so that a fork child can be given a view of what has arrived.
    Mapping mapping = (access & kRemoteWrite) != 0
                          ? Mapping::SharedAnonymous(size)
                          : Mapping::Anonymous(size);
    if (!mapping) return {.error = ENOMEM};
    ibv_mr* mr =
        lib().ibv_reg_mr(pd_, mapping.data(), size, static_cast<int>(access));
    if (mr == nullptr) return {.error = CreationError()};
    return {.object = std::make_unique<VerbsRegion>(std::move(mapping), mr)};
  }

  Created<QueuePair> CreateQp(CompletionQueue& cq,
                              const QpCapacity& capacity) override {
    return VerbsQp::Create(port_, pd_, static_cast<VerbsCq&>(cq), capacity);
  }

 private:
  const Port& port_;
  ibv_pd* pd_;
};

// Empty for events that we do not care for, and for those of other ports.
std::optional<AsyncEvent> Interpret(const ibv_async_event& event, int port) {
  using Kind = AsyncEvent::Kind;
  switch (event.event_type) {
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
      if (event.element.port_num != port) return std::nullopt;
      return AsyncEvent{.kind = event.event_type == IBV_EVENT_PORT_ERR
                                    ? Kind::kPortDown
                                    : Kind::kPortUp};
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

class VerbsDevice final : public Device {
 public:
  VerbsDevice(const std::string& name, std::unique_ptr<Port> port)
      : port_(std::move(port)),
        info_{.provider = "verbs",
              .name = name,
              .port = port_->number(),
              .address = port_->AddressWith(/*lid=*/0),
              .active_mtu = Mtu::k256,
              .max_qp_wr = static_cast<uint32_t>(port_->limits().max_qp_wr),
              .max_cqe = static_cast<uint32_t>(port_->limits().max_cqe),
              .pins_memory = true} {
    Refresh();
  }

  const DeviceInfo& info() const override { return info_; }
  bool PortActive() override { return Refresh(); }

  Created<ProtectionDomain> AllocatePd() override {
    const ForeignCall call;
    ibv_pd* pd = lib().ibv_alloc_pd(port_->context());
    if (pd == nullptr) return {.error = errno == 0 ? EIO : errno};
    return {.object = std::make_unique<VerbsDomain>(*port_, pd)};
  }

  Created<CompletionQueue> CreateCq(uint32_t entries) override {
    return VerbsCq::Create(*port_, entries);
  }

  int event_fd() const override { return port_->context()->async_fd; }

  std::optional<AsyncEvent> TakeEvent() override {
    const ForeignCall call;
    ibv_async_event native{};
    errno = 0;
    while (lib().ibv_get_async_event(port_->context(), &native) == 0) {
      // The object that it names cannot be destroyed until it is acknowledged.
      const std::optional<AsyncEvent> event = Interpret(native, info_.port);
      lib().ibv_ack_async_event(&native);
      if (!event) continue;
      if (event->kind == AsyncEvent::Kind::kPortUp) Refresh();
      return event;
    }
    if (errno == EIO)
      return AsyncEvent{.kind = AsyncEvent::Kind::kDeviceRemoved};
    return std::nullopt;
  }

 private:
  // A port learns its LID and MTU as it comes up. Returns whether it is up.
  bool Refresh() {
    const ForeignCall call;
    const std::optional<ibv_port_attr> attr = port_->Query();
    if (!attr || attr->state != IBV_PORT_ACTIVE) return false;
    info_.address.mac = port_->AddressWith(attr->lid).mac;
    info_.active_mtu =
        std::clamp(static_cast<Mtu>(attr->active_mtu), Mtu::k256, Mtu::k4096);
    return true;
  }

  std::unique_ptr<Port> port_;
  DeviceInfo info_;
};

}  // namespace
}  // namespace verbs

bool LoadVerbs() { return verbs::LoadLibrary(); }

bool VerbsSurviveFork() {
  // A no is not remembered, since it may only mean that the question failed.
  static constinit Relaxed<bool> known;
  if (known || !LoadVerbs()) return known;
  const verbs::ForeignCall call;
  // The library asks the kernel through a socket with a low number.
  const PrivateFd::SlowOpening opening;
  known = verbs::lib().ibv_is_fork_initialized() != IBV_FORK_DISABLED;
  return known;
}

std::vector<std::shared_ptr<Device>> OpenVerbsDevices(
    const std::string& device_name, uint8_t port, const Gid& source_gid) {
  std::vector<std::shared_ptr<Device>> devices;
  if (!LoadVerbs()) return devices;
  const verbs::ForeignCall call;
  std::vector<verbs::PortChoice> choices;
  for (const uint32_t max_gap : {kQuickGidGap, UINT32_MAX}) {
    choices = verbs::ChoosePorts(ListRdmaPorts(kRdmaSysfs, max_gap),
                                 device_name, port, source_gid);
    if (!choices.empty()) break;
  }
  for (const verbs::PortChoice& choice : choices) {
    if (std::unique_ptr<verbs::Port> opened = verbs::Port::Open(choice)) {
      devices.push_back(std::make_shared<verbs::VerbsDevice>(
          choice.device, std::move(opened)));
    }
    if (devices.empty()) break;
  }
  return devices;
}

void ForgetVerbsAfterFork() { verbs::ResetLibraryAfterFork(); }

}  // namespace smcsock::wr
