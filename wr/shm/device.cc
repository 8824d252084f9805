#include "wr/shm/device.h"

#include <array>
#include <bit>
#include <cerrno>
#include <utility>

#include "base/mapping.h"
#include "base/sys.h"
#include "wr/shm/doorbell.h"
#include "wr/shm/layout.h"
#include "wr/shm/memfd_error.h"
#include "wr/shm/queues.h"
#include "wr/shm/registry.h"

namespace smcsock::wr {
namespace shm {
namespace {

class ShmRegion final : public MemoryRegion {
 public:
  // `fd` is valid if the peer may write the region.
  ShmRegion(Registry& registry, Mapping mapping, uint32_t access, PrivateFd fd)
      : registry_(registry), mapping_(std::move(mapping)), granted_(fd) {
    bytes_ = mapping_.bytes();
    const uint32_t key = registry_.AddLocal(bytes_, access);
    lkey_ = Lkey{key};
    rkey_ = Rkey{key};
    remote_address_ = RegionAddress(key);
    if (!granted_) return;
    registry_.Announce({.kind = GrantBody::Kind::kRegion,
                        .key = key,
                        .size = static_cast<uint32_t>(bytes_.size())},
                       std::move(fd));
  }

  ~ShmRegion() override {
    registry_.RemoveLocal(lkey_);
    if (!granted_) return;
    registry_.Announce({.kind = GrantBody::Kind::kRegionGone,
                        .key = static_cast<uint32_t>(rkey_)});
  }

 private:
  Registry& registry_;
  Mapping mapping_;
  bool granted_;
};

class ShmDomain final : public ProtectionDomain {
 public:
  explicit ShmDomain(const Gid& gid) : gid_(gid) {}

  Created<MemoryRegion> AllocateRegion(size_t size, uint32_t access) override {
    // As in verbs, remote write access needs local write access.
    if (size == 0 || access == kRemoteWrite) return {.error = EINVAL};
    PrivateFd fd;
    if ((access & kRemoteWrite) != 0) {
      if (size > kMaxRegionSize) return {.error = ENOMEM};
      fd = SealedMemfd("smcsock-region", size);
      if (!fd) return {.error = MemfdError(size)};
    }
    Mapping mapping =
        fd ? Mapping::Shared(fd.get(), size) : Mapping::Anonymous(size);
    if (!mapping) return {.error = ENOMEM};
    return {.object = std::make_unique<ShmRegion>(registry_, std::move(mapping),
                                                  access, std::move(fd))};
  }

  Created<QueuePair> CreateQp(CompletionQueue& cq,
                              const QpCapacity& capacity) override {
    return ShmQp::Create(registry_, gid_, static_cast<ShmCq&>(cq), capacity);
  }

  std::optional<MemoryGrant> TakeGrant() override {
    return registry_.TakeGrant();
  }
  int Admit(MemoryGrant grant) override {
    return registry_.Admit(std::move(grant));
  }
  std::shared_ptr<std::byte> MapRemote(uint64_t address, Rkey rkey,
                                       size_t size) override {
    return registry_.FindRemote(address, rkey, size);
  }

 private:
  Registry registry_;
  Gid gid_;
};

class ShmDevice final : public Device {
 public:
  ShmDevice() {
    info_.address.gid =
        std::bit_cast<Gid>(std::array{sys::Random64(), sys::Random64()});
  }

  const DeviceInfo& info() const override { return info_; }
  bool PortActive() override { return true; }

  Created<ProtectionDomain> AllocatePd() override {
    return {.object = std::make_unique<ShmDomain>(info_.address.gid)};
  }

  Created<CompletionQueue> CreateCq(uint32_t entries) override {
    if (entries == 0 || entries > info_.max_cqe) return {.error = EINVAL};
    Doorbell bell;
    if (const int error = bell.Open(); error != 0) return {.error = error};
    return {.object = std::make_unique<ShmCq>(std::move(bell))};
  }

 private:
  DeviceInfo info_{.provider = "shm",
                   .name = "shm",
                   .port = kPort,
                   .max_qp_wr = kMaxQueueDepth,
                   .max_cqe = 4 * kMaxQueueDepth};
};

}  // namespace
}  // namespace shm

std::shared_ptr<Device> OpenShmDevice() {
  return std::make_shared<shm::ShmDevice>();
}

void ResetShmAfterFork() { shm::Registry::ResetAfterFork(); }

}  // namespace smcsock::wr
