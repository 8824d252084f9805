// What an shm protection domain knows: its own regions, what the peer has
// granted, and the grants that wait to go out. Thread-safe.

#ifndef SMCSOCK_WR_SHM_REGISTRY_H_
#define SMCSOCK_WR_SHM_REGISTRY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "base/mapping.h"
#include "base/mutex.h"
#include "base/private_fd.h"
#include "wr/provider.h"
#include "wr/shm/doorbell.h"
#include "wr/shm/layout.h"

namespace smcsock::wr::shm {

struct LocalRegion {
  bool Holds(const Sge& sge) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(sge.address) -
                             reinterpret_cast<uintptr_t>(bytes.data());
    return sge.lkey == lkey && offset <= bytes.size() &&
           sge.length <= bytes.size() - offset;
  }

  Lkey lkey{};
  uint32_t access = 0;
  std::span<std::byte> bytes;
};

// A region or queue of the peer's.
struct Admitted {
  Admitted(const GrantBody& body, Mapping memory);
  ~Admitted();
  Admitted(const Admitted&) = delete;
  Admitted& operator=(const Admitted&) = delete;

  GrantBody grant;
  Mapping mapping;
};

class Registry {
 public:
  Registry();
  static void ResetAfterFork();

  // Returns the region's key, which is both its lkey and its rkey.
  uint32_t AddLocal(std::span<std::byte> bytes, uint32_t access);
  void RemoveLocal(Lkey lkey);
  std::optional<LocalRegion> FindLocal(Lkey lkey);
  // What FindLocal returned stays true for as long as this does not change.
  uint64_t removals() const { return removals_; }

  void Announce(const GrantBody& body, PrivateFd fd = {});
  std::optional<MemoryGrant> TakeGrant();

  [[nodiscard]] int Admit(MemoryGrant grant);
  std::shared_ptr<std::byte> FindRemote(uint64_t address, Rkey rkey,
                                        size_t size);
  std::shared_ptr<const Admitted> FindQueue(Qpn qpn);
  std::shared_ptr<const PeerDoorbell> FindDoorbell(Qpn qpn);

 private:
  // Ordered, because the peer picks the keys and could make hashes collide.
  template <typename T>
  using Table = std::map<uint32_t, std::shared_ptr<const T>>;

  int AdmitMemory(Table<Admitted> Registry::* table, size_t limit,
                  const GrantBody& body, const PrivateFd& fd, size_t size);
  int AdmitDoorbell(uint32_t key, PrivateFd fd);
  // These take the lock.
  template <typename T>
  int Insert(Table<T> Registry::* table, size_t limit, uint32_t key,
             const std::shared_ptr<const T>& entry);
  template <typename T>
  void Erase(Table<T> Registry::* table, uint32_t key);
  template <typename T>
  std::shared_ptr<const T> Find(Table<T> Registry::* table, uint32_t key);

  // Read for every message, so it is kept clear of the lock.
  alignas(kCacheLine) Relaxed<uint64_t> removals_;
  alignas(kCacheLine) Mutex mutex_{LockRank::kShmRegistry};
  uint32_t last_key_ ABSL_GUARDED_BY(mutex_);
  Relaxed<size_t> most_local_;  // At one time.
  std::map<Lkey, LocalRegion> local_ ABSL_GUARDED_BY(mutex_);
  std::list<MemoryGrant> outgoing_ ABSL_GUARDED_BY(mutex_);
  Table<Admitted> regions_ ABSL_GUARDED_BY(mutex_);
  Table<Admitted> queues_ ABSL_GUARDED_BY(mutex_);
  Table<PeerDoorbell> doorbells_ ABSL_GUARDED_BY(mutex_);
};

// Checks lkeys without a lock for as long as they name the same region.
class LkeyChecker {
 public:
  LkeyChecker(Registry& registry, uint32_t access)
      : registry_(registry), access_(access) {}

  bool Allows(const Sge& sge) {
    if (removals_ == registry_.removals() && last_.Holds(sge)) [[likely]] {
      return true;
    }
    return LookUp(sge);
  }

 private:
  bool LookUp(const Sge& sge);

  Registry& registry_;
  const uint32_t access_;
  uint64_t removals_ = 0;
  LocalRegion last_;
};

}  // namespace smcsock::wr::shm

#endif  // SMCSOCK_WR_SHM_REGISTRY_H_
