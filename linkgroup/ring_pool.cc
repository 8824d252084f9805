#include "linkgroup/ring_pool.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/settings.h"

namespace smcsock::linkgroup {

Ring::Ring(std::shared_ptr<Domain> domain,
           std::unique_ptr<wr::MemoryRegion> region, Use use,
           RingBudget& budget)
    : domain_(std::move(domain)),
      region_(std::move(region)),
      use_(use),
      budget_(budget) {
  const size_t bytes = region_->bytes().size();
  budget_.used += bytes;
  if (domain_->device->info().pins_memory) budget_.pinned += bytes;
}

Ring::~Ring() {
  const size_t bytes = region_->bytes().size();
  budget_.used -= bytes;
  if (domain_->device->info().pins_memory) budget_.pinned -= bytes;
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

RingPool::Acquired RingPool::Acquire(size_t size, Ring::Use use) {
  const bool pins = domain_->device->info().pins_memory;
  for (;; size /= 2) {
    const auto match = std::ranges::find_if(free_, [&](const auto& ring) {
      return ring->size() == size && ring->use() == use && !ring->spoiled;
    });
    if (match != free_.end()) {
      std::shared_ptr<Ring> ring = std::move(*match);
      free_.erase(match);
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
      auto region = domain_->pd->AllocateRegion(
          bytes, use == Ring::Use::kReceive ? wr::kLocalWrite | wr::kRemoteWrite
                                            : wr::kLocalWrite);
      if (region.object) {
        ++in_use_;
        bytes_ += bytes;
        return {std::make_shared<Ring>(domain_, std::move(region.object), use,
                                       budget_)};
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
  if (free_.size() <= keep) return nullptr;
  std::shared_ptr<Ring> ring = std::move(free_.front());
  free_.erase(free_.begin());
  bytes_ -= ring->region().bytes().size();
  return ring;
}

}  // namespace smcsock::linkgroup
