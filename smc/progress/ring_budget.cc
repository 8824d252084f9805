#include "smc/progress/ring_budget.h"

#include <sys/resource.h>

#include <algorithm>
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

size_t PinnedLimit() {
  // Root may ignore the limit, and learns of a shortage when registering fails.
  if (sys::Call(SYS_geteuid) == 0) return SIZE_MAX / 2;
  rlimit locked{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, nullptr, &locked);
  // The rest is for the queues.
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
