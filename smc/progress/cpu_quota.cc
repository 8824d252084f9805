#include "smc/progress/cpu_quota.h"

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "base/sys.h"
#include "smc/progress/system_files.h"

namespace smcsock {

bool HasCpuQuota(int cores, const std::string& root) {
  bool limited = false;
  system_files::ForEachCgroup(
      root, "cpu", [&](const std::string& folder, int version) {
        const std::optional<size_t> quota = system_files::ReadNumber(
            folder + (version == 1 ? "/cpu.cfs_quota_us" : "/cpu.max"));
        if (quota.value_or(SIZE_MAX) == SIZE_MAX) return;
        const std::optional<size_t> period =
            version == 1
                ? system_files::ReadNumber(folder + "/cpu.cfs_period_us")
                : system_files::ReadNumber(folder + "/cpu.max", /*field=*/1);
        limited |= period && *quota / cores < *period;
      });
  return limited;
}

int CountCores() {
  std::array<uint64_t, 128> mask{};
  sys::Call(SYS_sched_getaffinity, 0, sizeof mask, mask.data());
  int cores = 0;
  for (const uint64_t word : mask) cores += std::popcount(word);
  return cores != 0 ? cores : 1;
}

}  // namespace smcsock
