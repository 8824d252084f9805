// Keeps this process's state where smcctl can read it.

#ifndef SMCSOCK_SMC_STATE_PUBLISHER_H_
#define SMCSOCK_SMC_STATE_PUBLISHER_H_

#include <atomic>
#include <cstdint>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "smc/state/layout.h"

namespace smcsock::state {

// Fields are read by other threads and processes, with no ordering.
template <typename T>
T Get(T& field) {
  return std::atomic_ref(field).load(std::memory_order_relaxed);
}
template <typename T, typename U>
void Set(T& field, U value) {
  std::atomic_ref(field).store(static_cast<T>(value),
                               std::memory_order_relaxed);
}
// For a counter that one thread writes at a time.
template <typename T>
void Bump(T& field, std::type_identity_t<T> amount = 1) {
  Set(field, Get(field) + amount);
}
// For one that several do.
inline void Add(uint64_t& field, uint64_t amount = 1) {
  if (amount != 0) {
    std::atomic_ref(field).fetch_add(amount, std::memory_order_relaxed);
  }
}

// A stand-in until there is a file.
Header& header();

// For any thread, under any lock. None makes a system call.
inline void CountSpin(uint64_t nanos) { Add(header().spin_nanos, nanos); }
inline void CountPaidUpgrade() { Add(header().upgrades_paid); }
// A reset that TCP alone would not have caused.
void CountReset(bool peer_died);

// Makes the file now, rather than for the first block.
void Open();

// A zeroed block of this kind, or null if state cannot be published.
void* AllocateBlock(Kind kind);
// What the block has counted stays in the totals.
void FreeBlock(void* block);
// Visits those of open and of closed connections. It takes no lock.
void ForEachConnectionBlock(absl::FunctionRef<void(Connection&)> visit);

// Moves a memfd if it is `fd`, which the application wants for itself.
void Vacate(int fd);
// `may_call` says whether system calls are allowed.
void BeforeFork(bool may_call);
// In a fork child. Every block is gone, and a pause stays.
void ResetAfterFork();

}  // namespace smcsock::state

#endif  // SMCSOCK_SMC_STATE_PUBLISHER_H_
