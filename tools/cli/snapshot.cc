#include "tools/cli/snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <map>
#include <optional>
#include <set>
#include <unordered_set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/reason.h"
#include "tools/cli/file.h"

namespace smcsock::cli {
namespace {

struct Descriptors {
  std::map<int, uint64_t> sockets;  // Their inodes.
  std::optional<int> state;
};

Descriptors ListDescriptors(const std::string& directory) {
  const std::string state_target =
      absl::StrCat("/memfd:", state::kMemfdName, " (deleted)");
  Descriptors found;
  for (const int fd : ListNumbers(directory + "/fd")) {
    const std::string target = ReadLink(absl::StrCat(directory, "/fd/", fd));
    absl::string_view number = target;
    uint64_t inode = 0;
    if (absl::ConsumePrefix(&number, "socket:[") &&
        absl::ConsumeSuffix(&number, "]") && absl::SimpleAtoi(number, &inode)) {
      found.sockets[fd] = inode;
    } else if (target == state_target && !found.state) {
      found.state = fd;
    }
  }
  return found;
}

// Asks no file system, so that a hung one cannot hold us.
struct statx CachedStatus(const File& file) {
  struct statx status{};
  statx(file.fd(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
        STATX_TYPE | STATX_SIZE | STATX_INO, &status);
  return status;
}

// All memfds are on one device. The name proves nothing: a FIFO, or a file
// whose server never answers, can have it too.
bool IsMemfd(const struct statx& status) {
  static const struct statx own =
      CachedStatus(File(memfd_create("smcctl", MFD_CLOEXEC)));
  return S_ISREG(status.stx_mode) &&
         status.stx_dev_major == own.stx_dev_major &&
         status.stx_dev_minor == own.stx_dev_minor;
}

std::optional<ProcessState> ReadSteadily(const File& file, size_t size) {
  constexpr int kTries = 8;  // A stopped process never finishes a move.
  for (int tries = 1;; ++tries) {
    const std::string before = file.ReadAt(0, size);
    const std::string bytes = file.ReadAt(0, size);
    const std::string after = file.ReadAt(0, size);
    const Readings readings{before, bytes, after};
    if (!LinksMoved(readings) || tries == kTries) return ParseState(readings);
  }
}

bool Admits(const Filter& filter, const TcpSocket& socket) {
  return filter.ports.empty() ||
         std::ranges::any_of(filter.ports, [&socket](int port) {
           return port == socket.local.port || port == socket.peer.port;
         });
}

class Scanner {
 public:
  explicit Scanner(const Filter& filter) : filter_(filter) {}

  void Visit(int pid);
  Snapshot Finish() { return std::move(snapshot_); }

 private:
  std::optional<std::string> FindDirectory(int pid);
  std::optional<ProcessState> ReadState(int pid, const std::string& path);
  const TcpTable& TableOf(const std::string& directory);
  std::vector<Connection> Join(const ProcessState& published,
                               const Descriptors& descriptors,
                               const TcpTable& table) const;

  const Filter& filter_;
  Snapshot snapshot_;
  std::map<std::string, TcpTable> tables_;  // By network namespace.
  std::set<uint64_t> state_inodes_;
};

// That of a live thread: the first may have left by pthread_exit.
std::optional<std::string> Scanner::FindDirectory(int pid) {
  std::string process = absl::StrCat("/proc/", pid);
  if (!ReadLink(process + "/exe").empty()) return process;
  bool denied = false;
  const std::vector<int> threads = ListNumbers(process + "/task");
  for (const int thread : threads) {
    std::string directory = absl::StrCat(process, "/task/", thread);
    // Kernel threads and zombies have no memory.
    if (absl::StartsWith(ReadFile(directory + "/statm"), "0 ")) continue;
    if (!ReadLink(directory + "/exe").empty()) return directory;
    denied = errno == EACCES || errno == EPERM;
    if (denied) break;
  }
  if (denied) ++snapshot_.denied;
  if (threads.empty() && !filter_.pids.empty()) {
    snapshot_.missing.push_back(pid);
  }
  return std::nullopt;
}

std::optional<ProcessState> Scanner::ReadState(int pid,
                                               const std::string& path) {
  // O_PATH pins the file without opening it, so the checks cannot be raced.
  const File pinned(open(path.c_str(), O_PATH | O_CLOEXEC));
  const struct statx status = CachedStatus(pinned);
  // A child holds its parent's file for a moment, until it execs.
  if (!IsMemfd(status) || !state_inodes_.insert(status.stx_ino).second) {
    return std::nullopt;
  }
  // Without O_NONBLOCK, a lease would hold the open.
  const File file(open(absl::StrCat("/proc/self/fd/", pinned.fd()).c_str(),
                       O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // With no magic yet, the process is still setting it up.
  if (file && file.ReadAt(0, sizeof state::kMagic).find_first_not_of('\0') ==
                  std::string::npos) {
    return std::nullopt;
  }
  std::optional<ProcessState> published;
  if (status.stx_size <= kMaxStateSize)
    published = ReadSteadily(file, status.stx_size);
  if (!published) snapshot_.incompatible.push_back(pid);
  return published;
}

const TcpTable& Scanner::TableOf(const std::string& directory) {
  const auto [entry, added] =
      tables_.try_emplace(ReadLink(directory + "/ns/net"));
  // Still empty if the process that we last asked had just ended.
  if (added || entry->second.empty()) {
    ParseTcpTable(ReadFile(directory + "/net/tcp"), entry->second);
    ParseTcpTable(ReadFile(directory + "/net/tcp6"), entry->second);
  }
  return entry->second;
}

std::vector<Connection> Scanner::Join(const ProcessState& published,
                                      const Descriptors& descriptors,
                                      const TcpTable& table) const {
  std::map<int, Connection> by_fd;
  std::unordered_set<uint64_t> listed;
  const auto add = [&](const state::Connection& block, uint64_t inode) {
    const auto socket = table.find(inode);
    if (socket != table.end() && listed.insert(inode).second &&
        Admits(filter_, socket->second)) {
      by_fd.emplace(block.fd, Connection{block, socket->second});
    }
  };
  for (const state::Connection& block : published.connections) {
    const auto socket = descriptors.sockets.find(block.fd);
    if (socket != descriptors.sockets.end()) add(block, socket->second);
  }
  for (const auto& [fd, inode] : descriptors.sockets) {
    // Above the state file are the library's own, such as control channels.
    if (fd > descriptors.state.value_or(INT_MAX)) break;
    add({.mode = state::Mode::kTcp,
         .reason = static_cast<uint8_t>(Reason::kUnseen),
         .fd = fd},
        inode);
  }
  std::vector<Connection> connections;
  connections.reserve(by_fd.size());
  for (const auto& [fd, connection] : by_fd) connections.push_back(connection);
  return connections;
}

void Scanner::Visit(int pid) {
  const std::optional<std::string> directory = FindDirectory(pid);
  if (!directory) return;
  const Descriptors descriptors = ListDescriptors(*directory);
  ProcessState published;
  if (descriptors.state) {
    std::optional<ProcessState> read =
        ReadState(pid, absl::StrCat(*directory, "/fd/", *descriptors.state));
    if (!read) return;
    published = std::move(*read);
  } else if (descriptors.sockets.empty() ||
             !absl::StrContains(ReadFile(*directory + "/maps"),
                                "/libsmcsock")) {
    return;
  }
  snapshot_.processes.push_back({
      .pid = pid,
      .command = std::string(absl::StripSuffix(
          ReadFile(absl::StrCat("/proc/", pid, "/comm")), "\n")),
      .totals = published.totals,
      .connections = descriptors.sockets.empty()
                         ? std::vector<Connection>()
                         : Join(published, descriptors, TableOf(*directory)),
      .groups = std::move(published.groups),
  });
}

}  // namespace

Snapshot TakeSnapshot(const Filter& filter) {
  const std::vector<int> pids =
      filter.pids.empty() ? ListNumbers("/proc") : filter.pids;
  Scanner scanner(filter);
  for (const int pid : std::set(pids.begin(), pids.end())) scanner.Visit(pid);
  return scanner.Finish();
}

std::vector<std::string> Omissions(const Snapshot& snapshot) {
  std::vector<std::string> sentences;
  if (!snapshot.missing.empty()) {
    sentences.push_back(absl::StrCat("There is no process with pid ",
                                     absl::StrJoin(snapshot.missing, ", "),
                                     "."));
  }
  if (!snapshot.incompatible.empty()) {
    sentences.push_back(absl::StrCat(
        "The state of pid ", absl::StrJoin(snapshot.incompatible, ", "),
        " is damaged, or from another release of smcsock."));
  }
  if (snapshot.denied > 0) {
    sentences.push_back(absl::StrCat(
        snapshot.denied, snapshot.denied == 1 ? " process" : " processes",
        " could not be inspected",
        geteuid() == 0 ? " without CAP_SYS_PTRACE in their user namespace."
                       : "; sudo would show any that run smcsock."));
  }
  return sentences;
}

}  // namespace smcsock::cli
