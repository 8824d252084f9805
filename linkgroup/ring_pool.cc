#include "linkgroup/ring_pool.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/settings.h"

namespace smcsock::linkgroup {

Ring::Ring(std::shared_ptr<Domain> domain,
           std::unique_ptr<wr::MemoryRegion> region, Use use, size_t size,
           RingBudget& budget, std::shared_ptr<size_t> pool_bytes)
    : domain_(std::move(domain)),
      region_(std::move(region)),
      use_(use),
      size_(size),
      charged_(size),
      budget_(budget),
      pool_bytes_(std::move(pool_bytes)) {
  const size_t bytes = charged_bytes();
  *pool_bytes_ += bytes;
  budget_.room_to_grow += capacity() - charged_;
  budget_.used += bytes;
  if (domain_->device->info().pins_memory) budget_.pinned += bytes;
}

Ring::~Ring() {
  const size_t bytes = charged_bytes();
  budget_.room_to_grow -= capacity() - charged_;
  budget_.used -= bytes;
  if (domain_->device->info().pins_memory) budget_.pinned -= bytes;
}

bool Ring::ChargeUpTo(size_t size) {
  if (size <= charged_) return true;
  const size_t more = size - charged_;
  if (budget_.used + more > budget_.limit / 2) {
    spoiled = true;
    return false;
  }
  charged_ = size;
  *pool_bytes_ += more;
  budget_.used += more;
  budget_.room_to_grow -= more;
  return true;
}

// A ring that has grown keeps its pages, so the next lease grows without
// faults.
bool Ring::CanStartAt(size_t size) const {
  return size == charged_ ||
         (size < charged_ && capacity() == kGrownRingSize &&
          use_ == Use::kReceive && !domain_->device->info().pins_memory);
}

Reason ReasonForError(int error) {
  switch (error) {
    case EMFILE:
    case ENFILE:
      return Reason::kNoDescriptors;
    case ENOMEM:
      return Reason::kNoMemory;
    case EPERM:
      return Reason::kLockedMemory;
    default:
      return Reason::kLinkFailed;
  }
}

RingPool::Acquired RingPool::Acquire(size_t size, Ring::Use use,
                                     uint64_t arrivals) {
  const bool pins = domain_->device->info().pins_memory;
  for (;; size /= 2) {
    const auto match = std::ranges::find_if(free_, [&](const auto& ring) {
      return ring->CanStartAt(size) && ring->use() == use && !ring->spoiled &&
             ring->reusable_at <= arrivals;
    });
    if (match != free_.end()) {
      std::shared_ptr<Ring> ring = std::move(*match);
      free_.erase(match);
      ring->size_ = size;
      std::memset(ring->region().bytes().data(), 0, Ring::HeaderSize(use));
      ++in_use_;
      return {std::move(ring)};
    }

    const size_t bytes = Ring::HeaderSize(use) + size;
    const bool smallest = size <= kMinRingSize;
    const size_t share = smallest ? 1 : 2;
    Reason reason = Reason::kRingBudget;
    if (pins && budget_.pinned + bytes > budget_.pinned_limit / share) {
      reason = Reason::kLockedMemory;
    } else if (budget_.used + bytes <= budget_.limit / share) {
      const bool receives = use == Ring::Use::kReceive;
      const uint32_t access =
          receives ? wr::kLocalWrite | wr::kRemoteWrite : wr::kLocalWrite;
      const bool may_grow =
          receives && !pins && size < kGrownRingSize &&
          budget_.used + kGrownRingSize < budget_.limit / 2 &&
          budget_.room_to_grow + kGrownRingSize <= budget_.limit;
      auto region = domain_->pd->AllocateRegion(
          may_grow ? kRingHeaderSize + kGrownRingSize : bytes, access);
      if (!region.object && may_grow) {
        region = domain_->pd->AllocateRegion(bytes, access);
      }
      if (region.object) {
        ++in_use_;
        return {std::make_shared<Ring>(domain_, std::move(region.object), use,
                                       size, budget_, bytes_)};
      }
      reason = ReasonForError(region.error);
    }
    if (smallest) return {nullptr, reason};
  }
}

void RingPool::Release(std::shared_ptr<Ring> ring) {
  SMCSOCK_DCHECK(ring != nullptr && in_use_ > 0);
  --in_use_;
  free_.push_back(std::move(ring));
}

std::shared_ptr<Ring> RingPool::TakeSurplus(size_t keep) {
  constexpr size_t kMostFreeBytes = size_t{4} << 20;
  constexpr size_t kRingsOfALease = 2;
  if (free_.size() <= keep) {
    size_t bytes = 0;
    for (const auto& ring : free_) bytes += ring->charged_bytes();
    if (bytes <= kMostFreeBytes || free_.size() <= kRingsOfALease)
      return nullptr;
  }
  std::shared_ptr<Ring> ring = std::move(free_.front());
  free_.erase(free_.begin());
  *bytes_ -= ring->charged_bytes();
  return ring;
}

}  // namespace smcsock::linkgroup
