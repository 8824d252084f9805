// Why a memfd could not be made.

#ifndef SMCSOCK_WR_SHM_MEMFD_ERROR_H_
#define SMCSOCK_WR_SHM_MEMFD_ERROR_H_

#include <sys/resource.h>

#include <cerrno>
#include <cstddef>

#include "base/sys.h"

namespace smcsock::wr {

// RLIMIT_FSIZE bounds a memfd, so it is a limit on our memory.
inline int MemfdError(size_t size) {
  rlimit limit{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit);
  return size > limit.rlim_cur ? ENOMEM : EMFILE;
}

}  // namespace smcsock::wr

#endif  // SMCSOCK_WR_SHM_MEMFD_ERROR_H_
