#include "smc/progress/ring_budget.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/private_fd.h"
#include "base/settings.h"
#include "base/sys.h"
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

// Empty if it cannot be read.
std::string ReadStart(const std::string& path) {
  const PrivateFd file = PrivateFd::Open([&] {
    return sys::Call(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
  });
  if (!file) return {};
  std::array<char, 4096> text{};
  const int64_t size =
      sys::Call(SYS_read, file.get(), text.data(), text.size());
  return {text.data(), static_cast<size_t>(std::max<int64_t>(size, 0))};
}

// Finds the line that has `marker`, and returns the rest of it.
std::optional<std::string_view> After(std::string_view lines,
                                      std::string_view marker) {
  const size_t at = lines.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  lines.remove_prefix(at + marker.size());
  return lines.substr(0, lines.find('\n'));
}

// A container may have its own cgroup mounted as the top, and none of `group`'s
// folders. The walk then finds its limit last.
std::optional<size_t> TightestLimit(const std::string& mount,
                                    std::string_view group, const char* file) {
  std::optional<size_t> tightest;
  if (group == "/") group = {};
  for (;;) {
    const std::string text = ReadStart(mount + std::string(group) + file);
    if (!text.empty()) {
      size_t limit = SIZE_MAX;  // It stays so if the text is "max".
      std::from_chars(text.data(), text.data() + text.size(), limit);
      tightest = std::min(limit, tightest.value_or(SIZE_MAX));
    }
    const size_t slash = group.rfind('/');
    if (slash == std::string_view::npos) return tightest;
    group = group.substr(0, slash);
  }
}

// Null if it is unknown, and SIZE_MAX if there is none.
std::optional<size_t> CgroupMemoryLimit(const std::string& root) {
  const std::string groups = "\n" + ReadStart(root + "/proc/self/cgroup");
  // A system with both versions has the memory controller in the first.
  if (const auto group = After(groups, ":memory:")) {
    return TightestLimit(root + "/sys/fs/cgroup/memory", *group,
                         "/memory.limit_in_bytes");
  }
  if (const auto group = After(groups, "\n0::")) {
    return TightestLimit(root + "/sys/fs/cgroup", *group, "/memory.max");
  }
  return std::nullopt;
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
}

}  // namespace smcsock
