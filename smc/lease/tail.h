// A view of a receive ring that needs no link, no thread and no peer. A fork
// child inherits it, and a relative that was forked earlier can open a copy.

#ifndef SMCSOCK_SMC_LEASE_TAIL_H_
#define SMCSOCK_SMC_LEASE_TAIL_H_

#include <sys/types.h>

#include <cstddef>
#include <optional>

#include "base/mapping.h"
#include "base/private_fd.h"
#include "smc/ring/ring_view.h"
#include "smc/state/layout.h"

namespace smcsock {

struct Tail {
  // Ends a mapped ring whose writer has been asked to end it, and copies what
  // is unread to a new `file`. The writer's later bytes come through TCP.
  static std::optional<Tail> CopyOf(const RingView& ring, PrivateFd& file);
  // Maps such a file, which another process has open.
  static std::optional<Tail> Open(pid_t pid, int fd);

  RingView ring() const {
    return RingView::At(memory.data(), first_size,
                        memory.size() - linkgroup::kRingHeaderSize);
  }
  // For every view, unless a reader or the writer still needs the bytes.
  void FreePagesIfSpent() const;

  Mapping memory;
  bool ends_by_message = false;
  state::Mode mode = state::Mode::kShm;
  size_t first_size = 0;  // The header says whether it has grown since.
  bool is_copy = false;
};

}  // namespace smcsock

#endif  // SMCSOCK_SMC_LEASE_TAIL_H_
