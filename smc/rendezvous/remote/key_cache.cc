#include "smc/rendezvous/remote/key_cache.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/sys.h"

namespace smcsock::remote {

bool KeyCache::Refresh() {
  if (frozen_) return false;
  const key::Path path = key::PathToRead();
  struct stat status{};
  const int64_t result = sys::Call(SYS_stat, path.data(), &status);
  const Stamp stamp = {result,
                       static_cast<int64_t>(status.st_dev),
                       static_cast<int64_t>(status.st_ino),
                       status.st_mode,
                       status.st_size,
                       FromTimespec(status.st_ctim)};
  if (stamp == stamp_ && reason_ != Reason::kNoDescriptors) return false;

  const key::Loaded loaded = key::Load(path.data());
  stamp_ = stamp;
  reason_ = loaded.reason;
  key_ = loaded.key;
  if (reason_ == Reason::kNoKey) {
    SMCSOCK_LOG(kInfo, "no RDMA: %s %s", path.data(), loaded.cause);
  } else if (reason_ != Reason::kNone) {
    SMCSOCK_LOG(kError, "no RDMA: %s %s", path.data(), loaded.cause);
  }
  return true;
}

}  // namespace smcsock::remote
