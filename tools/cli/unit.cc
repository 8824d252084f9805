#include "tools/cli/unit.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <iomanip>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

// What the library calls of its own accord, and glibc for its thread. All are
// in systemd's group @system-service.
constexpr const char* kSystemCalls =
    "accept4 access bind capget clone clone3 close connect dup3 epoll_create1 "
    "epoll_ctl epoll_pwait epoll_pwait2 eventfd2 exit faccessat fchmodat fcntl "
    "fstat fstatfs ftruncate futex get_robust_list getdents64 getegid geteuid "
    "getgid getpeername getpid getppid getrandom getsockname getsockopt gettid "
    "getuid getxattr ioctl listen lseek madvise memfd_create mmap mprotect "
    "mremap munlock munmap nanosleep newfstatat openat pipe2 ppoll prctl "
    "pread64 prlimit64 pselect6 read readlinkat recvfrom recvmmsg recvmsg rseq "
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_tgsigqueueinfo "
    "sched_getaffinity sched_yield sendmsg sendto set_robust_list setsockopt "
    "shutdown socket splice stat sysinfo tgkill timer_create timer_delete "
    "timer_settime unlinkat vmsplice wait4 write";
constexpr uint64_t kLeastTasks = 256;
constexpr uint64_t kLeastLockedMemory = uint64_t{256} << 20;

// systemctl puts double quotes round a word that needs them.
std::vector<std::string> Words(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> std::quoted(word);) words.push_back(word);
  return words;
}

// Those of `needed` that a list forbids. It names what is allowed, or after a
// tilde what is not. A further line of names adds to the first kind of list and
// takes from the second.
std::string Forbidden(absl::string_view list, const char* needed) {
  if (list.empty()) return "";
  const bool denies = absl::ConsumePrefix(&list, "~");
  std::set<std::string> listed;
  for (const std::string& word : Words(std::string(list))) {
    listed.insert(word.substr(0, word.find(':')));  // An errno may follow.
  }
  std::vector<std::string> forbidden = Words(needed);
  std::erase_if(forbidden, [&](const std::string& name) {
    return listed.contains(name) != denies;
  });
  return absl::StrJoin(forbidden, " ");
}

bool IsUnder(const std::string& path, const std::string& folders) {
  return std::ranges::any_of(Words(folders), [&](absl::string_view folder) {
    absl::ConsumePrefix(&folder, "-");
    absl::ConsumePrefix(&folder, "+");
    absl::ConsumeSuffix(&folder, "/");
    return absl::StartsWith(path + "/", absl::StrCat(folder, "/"));
  });
}

bool IsOn(const std::string& value) { return !value.empty() && value != "no"; }

bool IsBelow(const std::string& limit, uint64_t least) {
  uint64_t value = 0;
  return absl::SimpleAtoi(limit, &value) && value < least;
}

// The setting that hides the library from the service, if any.
const char* Hider(const Unit& unit, const std::string& library) {
  const std::string home = unit.Get("ProtectHome");
  if (IsOn(home) && home != "read-only" &&
      IsUnder(library, "/home /root /run/user")) {
    return "ProtectHome";
  }
  if (IsOn(unit.Get("PrivateTmp")) && IsUnder(library, "/tmp /var/tmp")) {
    return "PrivateTmp";
  }
  return IsUnder(library, unit.Get("InaccessiblePaths")) ? "InaccessiblePaths"
                                                         : nullptr;
}

absl::StatusOr<std::string> RunSystemctl(const std::string& unit) {
  std::array ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::UnavailableError("out of descriptors");
  }
  const File output(ends[0]);
  std::array<const char*, 5> words{"systemctl", "show", "--", unit.c_str()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr,
                                 const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot run systemctl: ", std::strerror(error)));
  }
  std::string text = output.ReadToEnd();
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    return absl::UnavailableError("systemctl cannot show " + unit);
  }
  return text;
}

}  // namespace

Unit::Unit(const std::string& shown) {
  for (const absl::string_view line : absl::StrSplit(shown, '\n')) {
    const std::pair<std::string, std::string> setting =
        absl::StrSplit(line, absl::MaxSplits('=', 1));
    std::string& value = properties_[setting.first];
    absl::StrAppend(&value, value.empty() ? "" : " ", setting.second);
  }
}

std::string Unit::Get(const std::string& property) const {
  const auto found = properties_.find(property);
  return found != properties_.end() ? found->second : "";
}

std::optional<std::string> Unit::Variable(const std::string& name) const {
  for (const std::string& word : Words(Get("Environment"))) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return std::nullopt;
}

absl::StatusOr<Unit> ShowUnit(const std::string& name) {
  if (name.find_first_of("*?[") != std::string::npos) {
    return absl::InvalidArgumentError("name one service, not a pattern");
  }
  const absl::StatusOr<std::string> shown = RunSystemctl(name);
  if (!shown.ok()) return shown.status();
  Unit unit(*shown);
  if (unit.Get("LoadState") != "loaded" ||
      !unit.Get("Id").ends_with(".service")) {
    return absl::NotFoundError("systemd has no service " + name);
  }
  return unit;
}

absl::StatusOr<std::vector<std::string>> Allowances(const Unit& unit,
                                                    const std::string& library,
                                                    bool rdma) {
  if (const char* setting = Hider(unit, library)) {
    return absl::FailedPreconditionError(
        absl::StrCat(setting, "= hides ", library,
                     " from the service. Install smcsock under /usr or /opt."));
  }
  std::vector<std::string> lines;
  const auto allow = [&](const char* why, const std::string& setting) {
    lines.push_back(absl::StrCat("# ", why, "\n", setting, "\n"));
  };
  if (const std::string families =
          Forbidden(unit.Get("RestrictAddressFamilies"), "AF_UNIX AF_NETLINK");
      !families.empty()) {
    allow("The two ends find and check each other through these.",
          "RestrictAddressFamilies=" + families);
  }
  if (const std::string calls =
          Forbidden(unit.Get("SystemCallFilter"), kSystemCalls);
      !calls.empty()) {
    allow("The library makes these calls.", "SystemCallFilter=" + calls);
  }
  if (IsOn(unit.Get("PrivateUsers"))) {
    allow("A peer of another user cannot be checked from a user namespace.",
          "PrivateUsers=no");
  }
  if (!unit.Get("RootDirectory").empty() || !unit.Get("RootImage").empty()) {
    allow("The service has a root of its own.",
          "BindReadOnlyPaths=" + QuoteForUnit(library));
  }
  if (IsUnder(library, unit.Get("NoExecPaths")) &&
      !IsUnder(library, unit.Get("ExecPaths"))) {
    allow("NoExecPaths= covers the library.",
          "ExecPaths=" + QuoteForUnit(library));
  }
  if (IsBelow(unit.Get("TasksMax"), kLeastTasks)) {
    allow("The library starts its thread only under a limit this high.",
          absl::StrCat("TasksMax=", kLeastTasks));
  }
  if (!rdma) return lines;
  if (IsBelow(unit.Get("LimitMEMLOCKSoft"), kLeastLockedMemory)) {
    allow("Rings for RDMA are locked memory.", "LimitMEMLOCK=256M");
  }
  if (IsOn(unit.Get("PrivateDevices"))) {
    allow("RDMA needs /dev/infiniband.", "PrivateDevices=no");
  }
  // A DeviceAllow= in a unit that had none would forbid every other device.
  if (unit.Get("DevicePolicy") != "auto" || !unit.Get("DeviceAllow").empty()) {
    allow("RDMA needs its adapters.", "DeviceAllow=char-infiniband_verbs rw");
    allow("RDMA needs its connection manager.",
          "DeviceAllow=/dev/infiniband/rdma_cm rw");
  }
  return lines;
}

std::string QuoteForUnit(const std::string& word) {
  std::string escaped =
      absl::StrReplaceAll(word, {{"%", "%%"}, {"\\", "\\\\"}, {"\"", "\\\""}});
  return word.find_first_of(" '\"\\") == std::string::npos
             ? escaped
             : '"' + escaped + '"';
}

}  // namespace smcsock::cli
