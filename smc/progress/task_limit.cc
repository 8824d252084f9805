#include "smc/progress/task_limit.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <cstddef>
#include <cstdint>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/sys.h"
#include "smc/progress/system_files.h"

namespace smcsock {
namespace {

// Whoever sets a lower limit has probably counted the program's tasks.
constexpr size_t kSmallestRoomyLimit = 256;
constexpr Nanos kRecountPause = kSecond;

constinit Relaxed<Nanos> next_count;

bool IsRoomy(size_t limit, size_t used) {
  return limit >= kSmallestRoomyLimit && used < limit / 2;
}

// The kernel does not publish its own count.
size_t CountTasksOf(uid_t user) {
  size_t count = 0;
  system_files::ForEachNumber("/proc", [&](int folder, const char* name, int) {
    const std::string path = std::string(name) + "/task";
    struct stat tasks{};
    if (sys::Call(SYS_newfstatat, folder, path.c_str(), &tasks, 0) == 0 &&
        tasks.st_uid == user) {
      count += tasks.st_nlink - 2;  // Each task adds a link to the folder.
    }
  });
  return count;
}

bool UserHasRoom() {
  const auto user = static_cast<uid_t>(sys::Call(SYS_getuid));
  if (user == 0) return true;  // The limit does not bind root.
  rlimit limit{};
  sys::Call(SYS_prlimit64, 0, RLIMIT_NPROC, nullptr, &limit);
  if (!IsRoomy(limit.rlim_cur, 0)) return false;
  // Mostly the tasks of all users together are few enough.
  struct sysinfo host{};
  sys::Call(SYS_sysinfo, &host);
  if (IsRoomy(limit.rlim_cur, host.procs)) return true;
  if (Now() < next_count) return false;
  if (IsRoomy(limit.rlim_cur, CountTasksOf(user))) return true;
  next_count = Now() + kRecountPause;
  return false;
}

bool CgroupsHaveRoom(const std::string& root) {
  using system_files::ReadNumber;
  bool room = true;
  system_files::ForEachCgroup(
      root, "pids", [&](const std::string& folder, int) {
        const size_t limit =
            ReadNumber(folder + "/pids.max").value_or(SIZE_MAX);
        if (limit == SIZE_MAX) return;
        room &=
            IsRoomy(limit, ReadNumber(folder + "/pids.current").value_or(0));
      });
  return room;
}

}  // namespace

bool HasRoomForThread(const std::string& root) {
  return UserHasRoom() && CgroupsHaveRoom(root);
}

}  // namespace smcsock
