#include "smc/progress/kernel_queues.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/clock.h"
#include "base/private_fd.h"
#include "base/sys.h"
#include "smc/progress/system_files.h"
#include "smc/socket/fd_table.h"

namespace smcsock {
namespace {

// An answer lasts this many times as long as it took, since a process may have
// thousands of descriptors and upgrade each of them.
constexpr int kReuseFactor = 100;
constexpr Nanos kLongestReuse = kSecond;

constinit std::atomic<bool> found{false};
constinit std::atomic<Nanos> good_until{0};
constinit std::atomic<int64_t> good_for_pid{0};

bool IsIoUring(int folder, const char* name) {
  constexpr std::string_view kTarget = "anon_inode:[io_uring]";
  std::array<char, kTarget.size() + 1> target{};
  const int64_t size =
      sys::Call(SYS_readlinkat, folder, name, target.data(), target.size());
  return size > 0 && std::string_view(target.data(), size) == kTarget;
}

bool Search() {
  bool any = false;
  // The process's own folder is empty once its main thread has ended.
  system_files::ForEachNumber(
      "/proc/thread-self/fd", [&](int folder, const char* name, int fd) {
        any = any || (FdTable::Get(fd) == nullptr &&
                      !PrivateFd::IsPrivate(fd) && IsIoUring(folder, name));
      });
  return any;
}

}  // namespace

bool HasIoUring(Nanos max_age) {
  const int64_t pid = sys::Call(SYS_getpid);
  const Nanos start = Now();
  if (pid == good_for_pid && start < good_until + max_age) return found;
  found = Search();
  good_until = start + std::min(kReuseFactor * (Now() - start), kLongestReuse);
  good_for_pid = pid;
  return found;
}

}  // namespace smcsock
