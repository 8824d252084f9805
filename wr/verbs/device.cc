#include "wr/verbs/device.h"

#include <netinet/in.h>

#include <bit>
#include <cerrno>
#include <functional>
#include <optional>
#include <utility>

#include "base/mapping.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "base/settings.h"
#include "wr/verbs/cm_id.h"
#include "wr/verbs/context.h"
#include "wr/verbs/inventory.h"
#include "wr/verbs/library.h"
#include "wr/verbs/network.h"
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
    NoteDestroyed(lib().ibv_dereg_mr(mr_), "memory region");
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
    NoteDestroyed(lib().ibv_dealloc_pd(pd_), "protection domain");
  }

  Created<MemoryRegion> AllocateRegion(size_t size, uint32_t access) override {
    if (size == 0) return {.error = EINVAL};
    const ForeignCall call;
    // Shared, so that a fork child can be given a view of what has arrived.
    Mapping mapping = (access & kRemoteWrite) != 0
                          ? Mapping::SharedAnonymous(size)
                          : Mapping::Anonymous(size);
    if (!mapping) return {.error = ENOMEM};
    // Only a message tells a reader that bytes have landed, so writes need no
    // order. A driver that lacks the flag ignores it.
    ibv_mr* mr = lib().ibv_reg_mr_iova2(
        pd_, mapping.data(), size, reinterpret_cast<uintptr_t>(mapping.data()),
        access | IBV_ACCESS_RELAXED_ORDERING);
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

// On RoCE this also has the kernel find the neighbour, which the step to RTR
// would otherwise wait a second for.
class RocePathQuery final : public PathQuery {
 public:
  RocePathQuery(Port& port, const Gid& peer) : port_(port) {
    if (id_.Bind(port.info().address.gid, 0) != 0 ||
        id_.Resolve(peer, 0) != 0) {
      state_ = State::kUnreachable;
    }
  }

  State Poll() override {
    while (state_ == State::kPending) {
      const std::optional<CmId::Event> event = id_.TakeEvent();
      if (!event) break;
      if (event->kind == CmId::Event::Kind::kOther) continue;
      state_ = State::kUnreachable;
      if (event->kind == CmId::Event::Kind::kPathFound) {
        port_.SetPath(id_.route().path);
        state_ = State::kFound;
      }
    }
    return state_;
  }

 private:
  Port& port_;
  CmId id_;
  State state_ = State::kPending;
};

class VerbsDevice final : public Device {
 public:
  VerbsDevice(std::shared_ptr<Context> context, const PortChoice& choice,
              const Path& path)
      : port_(std::move(context), choice, path),
        inbox_(*port_.shared_context(), choice.port) {}

  const DeviceInfo& info() const override { return port_.info(); }
  bool PortActive() override { return port_.Refresh(); }

  Created<ProtectionDomain> AllocatePd() override {
    const ForeignCall call;
    ibv_pd* pd = lib().ibv_alloc_pd(port_.context());
    if (pd == nullptr) return {.error = errno == 0 ? EIO : errno};
    return {.object = std::make_unique<VerbsDomain>(port_, pd)};
  }

  Created<CompletionQueue> CreateCq(uint32_t entries) override {
    return VerbsCq::Create(port_, entries);
  }

  std::unique_ptr<PathQuery> FindPath(const Address& peer) override {
    // A LID needs no neighbour, and the subnet's path holds for all its ports.
    if (port_.is_infiniband()) return nullptr;
    return std::make_unique<RocePathQuery>(port_, peer.gid);
  }

  int event_fd() const override { return port_.context()->async_fd; }
  std::function<void()> EventCollector() override {
    return [context = port_.shared_context()] { context->CollectEvents(); };
  }
  bool HasEvent() const override { return !inbox_.empty(); }
  std::optional<AsyncEvent> TakeEvent() override {
    if (inbox_.empty()) port_.shared_context()->CollectEvents();
    const std::optional<AsyncEvent> event = inbox_.Take();
    if (event && event->kind == AsyncEvent::Kind::kPortUp) port_.Refresh();
    return event;
  }

 private:
  Port port_;
  Context::Inbox inbox_;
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

std::vector<std::shared_ptr<Device>> OpenVerbsDevices(const Route& route) {
  std::vector<std::shared_ptr<Device>> devices;
  if (!LoadVerbs()) return devices;
  const verbs::ForeignCall call;
  std::vector<verbs::PortChoice> choices;
  for (const uint32_t max_gap : {kQuickGidGap, UINT32_MAX}) {
    const std::vector<PortEntry> ports = ListRdmaPorts(kRdmaSysfs, max_gap);
    const int network_bits =
        ports.size() > 1 ? verbs::NetworkBits(route.gid) : 0;
    choices = verbs::ChoosePorts(ports, route, network_bits,
                                 settings().rdma_devices.data());
    if (!choices.empty()) break;
  }
  for (const verbs::PortChoice& choice : choices) {
    if (auto context = verbs::Context::Open(choice.device)) {
      auto device = std::make_shared<verbs::VerbsDevice>(std::move(context),
                                                         choice, route.path);
      if (device->PortActive() || !devices.empty())
        devices.push_back(std::move(device));
    }
    if (devices.empty()) break;
  }
  return devices;
}

void ForgetVerbsAfterFork() {
  verbs::ResetLibraryAfterFork();
  verbs::Context::ForgetAllAfterFork();
}

}  // namespace smcsock::wr
