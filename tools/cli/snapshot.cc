#include "tools/cli/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/reason.h"
#include "tools/cli/file.h"
#include "tools/cli/process_files.h"

namespace smcsock::cli {
namespace {

// A process that could not make its state file counts nothing, so this is all
// that shows why.
bool IsOutOfDescriptors(const std::string& directory, int highest) {
  constexpr std::string_view kRow = "Max open files";
  constexpr int kLeastLimit = 8;  // The library takes at most an eighth.
  const std::string limits = ReadFile(directory + "/limits");
  const size_t row = limits.find(kRow);
  if (row == std::string::npos) return false;
  const int64_t limit = std::strtoll(&limits[row + kRow.size()], nullptr, 10);
  return limit != 0 && (limit < kLeastLimit || highest + 1 >= limit);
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
  std::optional<ProcessState> ReadState(int pid, const Memfd& memfd);
  const TcpTable& TableOf(const std::string& directory);
  std::vector<Connection> Join(const ProcessState& published,
                               const Descriptors& descriptors,
                               const TcpTable& table, Reason unseen) const;

  const Filter& filter_;
  Snapshot snapshot_;
  std::map<std::string, TcpTable> tables_;  // By network namespace.
  std::set<uint64_t> state_inodes_;
};

std::optional<ProcessState> Scanner::ReadState(int pid, const Memfd& memfd) {
  // A child holds its parent's file for a moment, until it execs.
  if (memfd.inode == 0 || !state_inodes_.insert(memfd.inode).second) {
    return std::nullopt;
  }
  const File& file = memfd.file;
  // With no magic yet, the process is still setting it up.
  if (file && file.ReadAt(0, sizeof state::kMagic).find_first_not_of('\0') ==
                  std::string::npos) {
    return std::nullopt;
  }
  std::optional<ProcessState> published;
  if (memfd.size <= kMaxStateSize) published = ReadSteadily(file, memfd.size);
  if (!published) snapshot_.incompatible.push_back(pid);
  return published;
}

const TcpTable& Scanner::TableOf(const std::string& directory) {
  const auto [entry, added] =
      tables_.try_emplace(ReadLink(directory + "/ns/net"));
  // Still empty if the process that we last asked had just ended.
  if (added || entry->second.empty()) entry->second = ReadTcpTable(directory);
  return entry->second;
}

std::vector<Connection> Scanner::Join(const ProcessState& published,
                                      const Descriptors& descriptors,
                                      const TcpTable& table,
                                      Reason unseen) const {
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
         .reason = static_cast<uint8_t>(unseen),
         .fd = fd},
        inode);
  }
  std::vector<Connection> connections;
  connections.reserve(by_fd.size());
  for (const auto& [fd, connection] : by_fd) connections.push_back(connection);
  return connections;
}

void Scanner::Visit(int pid) {
  const auto [status, directory] = FindDirectory(pid);
  if (status == Directory::kDenied) ++snapshot_.denied;
  if (status == Directory::kMissing && !filter_.pids.empty()) {
    snapshot_.missing.push_back(pid);
  }
  if (status != Directory::kFound) return;
  const Descriptors descriptors = ListDescriptors(directory);
  ProcessState published;
  if (descriptors.state) {
    std::optional<ProcessState> read =
        ReadState(pid, OpenMemfd(directory, *descriptors.state, O_RDONLY));
    if (!read) return;
    published = std::move(*read);
  } else if (descriptors.sockets.empty() || ReadRegions(directory).empty()) {
    return;
  }
  const Reason unseen =
      !descriptors.state && IsOutOfDescriptors(directory, descriptors.highest)
          ? Reason::kNoDescriptors
          : Reason::kUnseen;
  snapshot_.processes.push_back({
      .pid = pid,
      .command = std::string(absl::StripSuffix(
          ReadFile(absl::StrCat("/proc/", pid, "/comm")), "\n")),
      .totals = published.totals,
      .connections =
          descriptors.sockets.empty()
              ? std::vector<Connection>()
              : Join(published, descriptors, TableOf(directory), unseen),
      .groups = std::move(published.groups),
      .network = ReadLink(directory + "/ns/net"),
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
