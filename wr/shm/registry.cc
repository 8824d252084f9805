#include "wr/shm/registry.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/sys.h"

namespace smcsock::wr::shm {
namespace {

// An honest peer has a ring for each of ours, and some spare or on their way.
constexpr size_t kExtraRegions = 256;
constexpr size_t kMaxQueues = 16;
// For all peers together. With as many rings of our own, the application still
// has a quarter of the usual vm.max_map_count.
constexpr size_t kMaxMappings = 24576;

constinit std::atomic<size_t> mappings{0};

static_assert(sizeof(GrantBody) <= sizeof(MemoryGrant::data));

}  // namespace

Admitted::Admitted(const GrantBody& body, Mapping memory)
    : grant(body), mapping(std::move(memory)) {
  ++mappings;
}

Admitted::~Admitted() { --mappings; }

void Registry::ResetAfterFork() { mappings = 0; }

Registry::Registry() : last_key_(static_cast<uint32_t>(sys::Random64())) {}

uint32_t Registry::AddLocal(std::span<std::byte> bytes, uint32_t access) {
  const Lock lock(mutex_);
  do {
    ++last_key_;
  } while (last_key_ == 0 || local_.contains(Lkey{last_key_}));
  const Lkey lkey{last_key_};
  local_[lkey] = {.lkey = lkey, .access = access, .bytes = bytes};
  most_local_ = std::max(most_local_.get(), local_.size());
  return last_key_;
}

void Registry::RemoveLocal(Lkey lkey) {
  const Lock lock(mutex_);
  local_.erase(lkey);
  removals_ += 1;
}

std::optional<LocalRegion> Registry::FindLocal(Lkey lkey) {
  const Lock lock(mutex_);
  const auto found = local_.find(lkey);
  if (found == local_.end()) return std::nullopt;
  return found->second;
}

void Registry::Announce(const GrantBody& body, PrivateFd fd) {
  MemoryGrant grant{.fd = std::move(fd)};
  std::memcpy(grant.data.data(), &body, sizeof body);
  const Lock lock(mutex_);
  outgoing_.push_back(std::move(grant));
}

std::optional<MemoryGrant> Registry::TakeGrant() {
  const Lock lock(mutex_);
  if (outgoing_.empty()) return std::nullopt;
  MemoryGrant grant = std::move(outgoing_.front());
  outgoing_.pop_front();
  return grant;
}

template <typename T>
int Registry::Insert(Table<T> Registry::* table, size_t limit, uint32_t key,
                     const std::shared_ptr<const T>& entry) {
  const Lock lock(mutex_);
  if ((this->*table).size() >= limit) return ENOMEM;
  return (this->*table).try_emplace(key, entry).second ? 0 : EPROTO;
}

// An unknown key is no error: its grant may have been refused.
template <typename T>
void Registry::Erase(Table<T> Registry::* table, uint32_t key) {
  typename Table<T>::node_type released_after_unlocking;
  const Lock lock(mutex_);
  released_after_unlocking = (this->*table).extract(key);
}

template <typename T>
std::shared_ptr<const T> Registry::Find(Table<T> Registry::* table,
                                        uint32_t key) {
  const Lock lock(mutex_);
  const auto found = (this->*table).find(key);
  return found == (this->*table).end() ? nullptr : found->second;
}

int Registry::Admit(MemoryGrant grant) {
  GrantBody body;
  std::memcpy(static_cast<void*>(&body), grant.data.data(), sizeof body);
  if (body.version != GrantBody::kLayoutVersion) return EPROTO;
  switch (body.kind) {
    case GrantBody::Kind::kRegion:
      if (body.size == 0 || body.size > kMaxRegionSize) return EPROTO;
      return AdmitMemory(&Registry::regions_, most_local_ + kExtraRegions, body,
                         grant.fd, body.size);
    case GrantBody::Kind::kQueue:
      if (!std::has_single_bit(body.size) || body.size > kMaxQueueDepth) {
        return EPROTO;
      }
      return AdmitMemory(&Registry::queues_, kMaxQueues, body, grant.fd,
                         QueueSize(body.size));
    case GrantBody::Kind::kRegionGone:
      Erase(&Registry::regions_, body.key);
      return 0;
    case GrantBody::Kind::kQueueGone:
      Erase(&Registry::queues_, body.key);
      Erase(&Registry::doorbells_, body.key);
      return 0;
    case GrantBody::Kind::kDoorbell:
      return AdmitDoorbell(body.key, std::move(grant.fd));
  }
  return EPROTO;
}

int Registry::AdmitMemory(Table<Admitted> Registry::* table, size_t limit,
                          const GrantBody& body, const PrivateFd& fd,
                          size_t size) {
  // A descriptor is lost on the way when we have no room for it.
  if (!fd) return EMFILE;
  if (mappings >= kMaxMappings) return ENOMEM;
  if (!IsSafeToMap(fd.get(), size)) return EPROTO;
  Mapping mapping = Mapping::Shared(fd.get(), size);
  if (!mapping) return ENOMEM;
  return Insert(table, limit, body.key,
                std::make_shared<const Admitted>(body, std::move(mapping)));
}

int Registry::AdmitDoorbell(uint32_t key, PrivateFd fd) {
  if (!fd) return EMFILE;
  std::optional<PeerDoorbell> bell = PeerDoorbell::From(std::move(fd));
  if (!bell) return EPROTO;
  return Insert(&Registry::doorbells_, kMaxQueues, key,
                std::make_shared<const PeerDoorbell>(std::move(*bell)));
}

std::shared_ptr<std::byte> Registry::FindRemote(uint64_t address, Rkey rkey,
                                                size_t size) {
  const auto key = static_cast<uint32_t>(rkey);
  auto region = Find(&Registry::regions_, key);
  if (!region) return nullptr;
  const uint64_t offset = address - RegionAddress(key);
  const std::span<std::byte> bytes = region->mapping.bytes();
  if (offset > bytes.size() || size > bytes.size() - offset) return nullptr;
  return {std::move(region), bytes.data() + offset};
}

std::shared_ptr<const Admitted> Registry::FindQueue(Qpn qpn) {
  return Find(&Registry::queues_, static_cast<uint32_t>(qpn));
}

std::shared_ptr<const PeerDoorbell> Registry::FindDoorbell(Qpn qpn) {
  return Find(&Registry::doorbells_, static_cast<uint32_t>(qpn));
}

bool LkeyChecker::LookUp(const Sge& sge) {
  if (sge.length == 0) return true;
  const uint64_t removals = registry_.removals();
  const std::optional<LocalRegion> region = registry_.FindLocal(sge.lkey);
  if (!region || (region->access & access_) != access_) return false;
  removals_ = removals;
  last_ = *region;
  return last_.Holds(sge);
}

}  // namespace smcsock::wr::shm
