// Shows a process's death to its peers on this host, without a system call.
//
// A thread holds a robust futex, whose word is in a page that the peers can
// only read. The kernel marks the word when that thread ends, which is before
// the process can be reaped, and before an exec completes.

#ifndef SMCSOCK_SMC_RING_LIVENESS_H_
#define SMCSOCK_SMC_RING_LIVENESS_H_

#include <linux/futex.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/mapping.h"
#include "base/private_fd.h"

namespace smcsock {

// This process's word. The thread that creates it holds it, and must be the one
// to destroy it. Meanwhile that thread cannot use robust mutexes, since it has
// only one robust list.
class OwnLiveness {
 public:
  // Null if there is no descriptor or memory for it.
  static std::unique_ptr<OwnLiveness> Create();
  ~OwnLiveness();
  OwnLiveness(const OwnLiveness&) = delete;
  OwnLiveness& operator=(const OwnLiveness&) = delete;

  // A descriptor to send to a peer. Invalid on failure.
  PrivateFd Share() const;

 private:
  OwnLiveness(PrivateFd file, Mapping page);
  std::atomic_ref<uint32_t> word() const;

  const PrivateFd file_;
  const Mapping page_;
  // The kernel follows these pointers, so they stay in private memory.
  robust_list_head head_{};
  robust_list entry_{};
  robust_list_head* earlier_head_ = nullptr;
};

// A peer's word. A fork child inherits the mapping, and may go on using it.
class PeerLiveness {
 public:
  // Null unless reading the file can never fault or block.
  static std::shared_ptr<const PeerLiveness> Map(int fd);
  ~PeerLiveness();
  PeerLiveness(const PeerLiveness&) = delete;
  PeerLiveness& operator=(const PeerLiveness&) = delete;

  // Whether the peer has died, has called exec, or has ended its progress
  // thread. Its other threads may take a moment longer to die, and its sockets
  // to close. A bad peer can make this say anything, and change its answer.
  bool dead() const {
    return (word_->load(std::memory_order_acquire) & FUTEX_OWNER_DIED) != 0;
  }

 private:
  explicit PeerLiveness(std::atomic<uint32_t>* word) : word_(word) {}

  std::atomic<uint32_t>* const word_;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_RING_LIVENESS_H_
