// The order in which locks are taken. Debug builds check it on every lock.

#ifndef SMCSOCK_BASE_LOCK_RANK_H_
#define SMCSOCK_BASE_LOCK_RANK_H_

#include <cstdint>

#include "base/check.h"
#include "base/glibc.h"

namespace smcsock {

// A thread may take a lock only if it comes after all that the thread holds.
enum class LockRank : uint8_t {
  kControlPlane,
  kFdTable,
  kSocketSend,
  kSocketReceive,
  kLink,
  kWatchList,
  kEpollSet,
  kTcpWatch,
  kProgressThread,
  kMailbox,
  kOutboxList,
  kOutbox,
  kSpareAlarms,
  kRdmaAvailability,
  kVerbsLibrary,
  kShmRegistry,
  kPublishedState,
  kPrivateFds,
  kAllocator,
};

// The ranks that this thread holds. Other builds keep no track.
class HeldRanks {
 public:
  static void Add(LockRank rank) {
    if constexpr (kDebugBuild) {
      SMCSOCK_DCHECK(bits_ < Bit(rank) && "a lock is taken out of order");
      bits_ |= Bit(rank);
    }
  }
  static void Remove(LockRank rank) {
    if constexpr (kDebugBuild) bits_ &= ~Bit(rank);
  }
  static bool Contains(LockRank rank) { return (bits_ & Bit(rank)) != 0; }
  static bool Empty() { return bits_ == 0; }

 private:
  static constexpr uint32_t Bit(LockRank rank) {
    return 1U << static_cast<int>(rank);
  }

  static inline SMCSOCK_THREAD_LOCAL uint32_t bits_ = 0;
};

}  // namespace smcsock

#endif  // SMCSOCK_BASE_LOCK_RANK_H_
