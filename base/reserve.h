// Memory that the allocator lives on while the kernel refuses it more.

#ifndef SMCSOCK_BASE_RESERVE_H_
#define SMCSOCK_BASE_RESERVE_H_

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>

namespace smcsock {

// First fit, and slow, but whatever is given back can serve any size again.
// Not thread-safe.
class Reserve {
 public:
  static constexpr size_t kSize = 512 << 10;

  // Null if there is no such gap.
  void* Take(size_t size) {
    const size_t wanted = Units(size);
    for (size_t end = 0, gap = 0; end < used_.size(); ++end) {
      gap = used_[end] ? 0 : gap + 1;
      if (gap < wanted) continue;
      const size_t first = end + 1 - wanted;
      Mark(first, wanted, true);
      return &bytes_[first * kUnit];
    }
    return nullptr;
  }

  void GiveBack(void* block, size_t size) {
    Mark(Offset(block) / kUnit, Units(size), false);
  }

  bool Contains(const void* block) const { return Offset(block) < kSize; }

 private:
  static constexpr size_t kUnit = 32;

  static size_t Units(size_t size) { return (size + kUnit - 1) / kUnit; }
  size_t Offset(const void* block) const {
    return reinterpret_cast<uintptr_t>(block) -
           reinterpret_cast<uintptr_t>(bytes_.data());
  }
  void Mark(size_t first, size_t count, bool used) {
    for (size_t i = first; i < first + count; ++i) used_[i] = used;
  }

  alignas(kUnit) std::array<std::byte, kSize> bytes_{};
  std::bitset<kSize / kUnit> used_;
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_RESERVE_H_
