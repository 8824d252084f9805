// The registered rings of one link, and the budget that all pools share.

#ifndef SMCSOCK_LINKGROUP_RING_POOL_H_
#define SMCSOCK_LINKGROUP_RING_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/mapping.h"
#include "base/reason.h"
#include "linkgroup/link.h"
#include "wr/provider.h"

namespace smcsock::linkgroup {

// A receive ring's data follows one page of header.
inline constexpr size_t kRingHeaderSize = kPageSize;
// Where memory is not locked, a smaller receive ring has room to grow to this
// size. That room is address space only, until the writer uses it.
inline constexpr size_t kGrownRingSize = size_t{1} << 20;

struct RingBudget {
  size_t limit = 0;
  size_t pinned_limit = 0;  // For devices that lock memory.
  std::atomic<size_t> used{0};
  std::atomic<size_t> pinned{0};
  std::atomic<size_t> room_to_grow{0};  // Has `limit` to itself.
};

class Ring {
 public:
  // The peer writes to a receive ring. A staging ring is the sender's own copy.
  enum class Use : uint8_t { kReceive, kStaging };

  Ring(std::shared_ptr<Domain> domain, std::unique_ptr<wr::MemoryRegion> region,
       Use use, size_t size, RingBudget& budget,
       std::shared_ptr<size_t> pool_bytes);
  ~Ring();
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  const wr::MemoryRegion& region() const { return *region_; }
  static size_t HeaderSize(Use use) {
    return use == Use::kReceive ? kRingHeaderSize : 0;
  }
  std::byte* data() const { return region_->bytes().data() + HeaderSize(use_); }
  // What a lease starts with, and what it may grow to.
  size_t size() const { return size_; }
  size_t capacity() const { return region_->bytes().size() - HeaderSize(use_); }
  Use use() const { return use_; }
  // For the progress thread. Counts the first `size` bytes against the budget,
  // or spoils the ring and returns false.
  bool ChargeUpTo(size_t size);

  // Whether the peer has been told of it, and whether it has agreed.
  bool announced = false;
  bool confirmed = false;
  // It is freed rather than reused, as when the peer may still write to it.
  bool spoiled = false;
  // Until the link has had this many arrivals, a write may yet land in it.
  uint64_t reusable_at = 0;

 private:
  friend class RingPool;

  size_t charged_bytes() const { return HeaderSize(use_) + charged_; }
  bool CanStartAt(size_t size) const;

  std::shared_ptr<Domain> domain_;
  std::unique_ptr<wr::MemoryRegion> region_;
  Use use_;
  size_t size_;
  size_t charged_;
  RingBudget& budget_;
  std::shared_ptr<size_t> pool_bytes_;
};

// What a provider's errno means for a connection.
Reason ReasonForError(int error);

// For the progress thread only.
class RingPool {
 public:
  RingPool(std::shared_ptr<Domain> domain, RingBudget& budget)
      : domain_(std::move(domain)), budget_(budget) {}

  struct [[nodiscard]] Acquired {
    std::shared_ptr<Ring> ring;
    Reason reason = Reason::kNone;
  };
  // A ring with a zeroed header. It is smaller than `size` when the budget runs
  // low, so that a few bulk streams cannot crowd out everyone else. `arrivals`
  // is the link's count.
  Acquired Acquire(size_t size, Ring::Use use, uint64_t arrivals = 0);
  // Only once neither end will touch it again.
  void Release(std::shared_ptr<Ring> ring);
  // Takes out the oldest free ring if there are more than `keep`, or if they
  // hold much memory.
  std::shared_ptr<Ring> TakeSurplus(size_t keep);

  size_t in_use() const { return in_use_; }
  size_t free() const { return free_.size(); }
  size_t bytes() const { return *bytes_; }

 private:
  std::shared_ptr<Domain> domain_;
  RingBudget& budget_;
  std::vector<std::shared_ptr<Ring>> free_;
  size_t in_use_ = 0;
  std::shared_ptr<size_t> bytes_ = std::make_shared<size_t>(0);
};

}  // namespace smcsock::linkgroup

#endif  // SMCSOCK_LINKGROUP_RING_POOL_H_
