#include "smc/progress/ring_budget.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "base/settings.h"
#include "base/sys.h"
#include "smc/progress/system_files.h"
#include "smc/state/publisher.h"

namespace smcsock {
namespace {

constexpr Nanos kCgroupRefresh = 60 * kSecond;
// By default, rings take at most one part in this many of a cgroup's memory.
constexpr size_t kCgroupParts = 8;

// These outlive the thread, as rings may.
constinit linkgroup::RingBudget budget;
constinit size_t cgroup_limit = SIZE_MAX;
constinit Nanos next_cgroup_read = 0;

// Null if it is unknown, and SIZE_MAX if there is none.
std::optional<size_t> CgroupMemoryLimit(const std::string& root) {
  std::optional<size_t> tightest;
  system_files::ForEachCgroup(
      root, "memory", [&](const std::string& folder, int version) {
        const std::optional<size_t> limit = system_files::ReadNumber(
            folder + (version == 1 ? "/memory.limit_in_bytes" : "/memory.max"));
        if (limit) tightest = std::min(*limit, tightest.value_or(SIZE_MAX));
      });
  return tightest;
}

size_t Limit(Nanos now, const std::string& root) {
  if (settings().ring_budget_is_set) return settings().ring_budget;
  if (now >= next_cgroup_read) {
    next_cgroup_read = now + kCgroupRefresh;
    // After chroot the files are out of reach, but the limit still binds.
    cgroup_limit = CgroupMemoryLimit(root).value_or(cgroup_limit);
  }
  return std::min(settings().ring_budget, cgroup_limit / kCgroupParts);
}

// The capability counts only in the first user namespace, which has this inode.
bool MayLockWithoutLimit() {
  constexpr ino_t kFirstUserNamespace = 0xeffffffd;
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  sys::Call(SYS_capget, &header, sets.data());
  struct stat status{};
  return (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
         (sys::Stat("/proc/self/ns/user", &status) < 0 ||
          status.st_ino == kFirstUserNamespace);
}

size_t PinnedLimit() {
  if (MayLockWithoutLimit()) return SIZE_MAX / 2;
  rlimit locked{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, nullptr, &locked);
  // The rest is for the application, and for adapters with larger queues.
  return locked.rlim_cur / 16 * 15;
}

}  // namespace

linkgroup::RingBudget& CurrentRingBudget(Nanos now, const std::string& root) {
  budget.limit = Limit(now, root);
  budget.pinned_limit = PinnedLimit();
  state::Set(state::header().ring_budget, budget.limit);
  return budget;
}

void PublishRingBudget() {
  state::Set(state::header().ring_bytes, budget.used.load());
}

void ResetRingBudgetAfterFork() {
  budget.used = 0;
  budget.pinned = 0;
  budget.room_to_grow = 0;
}

}  // namespace smcsock
