// What each of the application's descriptors is to us. Most are nothing.

#ifndef SMCSOCK_SMC_SOCKET_FD_TABLE_H_
#define SMCSOCK_SMC_SOCKET_FD_TABLE_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "base/mutex.h"

namespace smcsock {

// A socket or an epoll set. Their memory is reused but never freed, so a lookup
// needs no lock or reference count: a stale pointer is still safe to lock, and
// the generation tells that it is stale.
class Tracked {
 public:
  enum class Kind : uint8_t { kSocket, kEpollSet };

  Kind kind() const { return kind_; }
  uint32_t generation() const { return generation_; }

  // Under the table's lock.
  int descriptors = 0;

 protected:
  explicit Tracked(Kind kind) : kind_(kind) {}
  void NextGeneration() { generation_ += 1; }

 private:
  const Kind kind_;
  Relaxed<uint32_t> generation_;
};

class FdTable {
 public:
  // Higher descriptors are left to the kernel.
  static constexpr int kSize = 1 << 20;

  static Tracked* Get(int fd) {
    if (static_cast<unsigned>(fd) < kLeafSize) [[likely]] {
      return first_leaf_[fd].load(std::memory_order_acquire);
    }
    if (static_cast<unsigned>(fd) >= kSize) return nullptr;
    const Leaf* leaf = leaves_[fd / kLeafSize].load(std::memory_order_acquire);
    return leaf != nullptr
               ? (*leaf)[fd % kLeafSize].load(std::memory_order_acquire)
               : nullptr;
  }
  template <typename T>
  static T* Get(int fd) {
    Tracked* tracked = Get(fd);
    return tracked != nullptr && tracked->kind() == T::kKind
               ? static_cast<T*>(tracked)
               : nullptr;
  }
  // The lowest tracked descriptor that is at least `from`, or -1.
  static int Next(int from);

  // Guards changes to the table, and to what a fork child inherits from it. It
  // comes before every other lock.
  static Mutex& mutex() { return mutex_; }
  // `fd` is below kSize.
  static void Set(int fd, Tracked* tracked);

 private:
  static constexpr int kLeafSize = 1024;
  using Leaf = std::array<std::atomic<Tracked*>, kLeafSize>;

  static inline constinit std::array<std::atomic<Leaf*>, kSize / kLeafSize>
      leaves_{};
  // In place of leaves_[0], so that most lookups touch one page.
  static inline constinit Leaf first_leaf_{};
  static inline constinit std::atomic<int> end_{0};
  static inline constinit Mutex mutex_{LockRank::kFdTable};
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_SOCKET_FD_TABLE_H_
