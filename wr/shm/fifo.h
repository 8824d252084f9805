// A queue that allocates only when it is made.

#ifndef SMCSOCK_WR_SHM_FIFO_H_
#define SMCSOCK_WR_SHM_FIFO_H_

#include <bit>
#include <cstdint>
#include <vector>

namespace smcsock::wr::shm {

// The caller keeps within the capacity.
template <typename T>
class Fifo {
 public:
  explicit Fifo(uint32_t capacity)
      : items_(std::bit_ceil(capacity)), mask_(std::bit_ceil(capacity) - 1) {}

  bool empty() const { return pushed_ == popped_; }
  uint32_t size() const { return pushed_ - popped_; }
  // How many were pushed since Clear. It wraps.
  uint32_t pushed() const { return pushed_; }
  T& operator[](uint32_t index) { return items_[(popped_ + index) & mask_]; }

  // The caller fills it in place: a copy of what was just built field by field
  // would wait for those stores to reach the cache.
  T& Push() { return items_[pushed_++ & mask_]; }
  // Valid until the next Push.
  const T& Pop() { return items_[popped_++ & mask_]; }
  void Clear() { pushed_ = popped_ = 0; }

 private:
  std::vector<T> items_;
  uint32_t mask_;
  uint32_t pushed_ = 0;
  uint32_t popped_ = 0;
};

}  // namespace smcsock::wr::shm

#endif  // SMCSOCK_WR_SHM_FIFO_H_
