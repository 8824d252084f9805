#include "tools/cli/explain.h"

#include <unistd.h>

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/reason.h"
#include "smc/state/pause.h"
#include "tools/cli/file.h"
#include "tools/cli/tcp_table.h"
#include "wr/verbs/cm_id.h"

namespace smcsock::cli {

// The build makes it from docs/troubleshooting.md, which has each remedy.
extern const char kTroubleshooting[];

namespace {

using enum Reason;

// A network namespace, and the local and the peer's endpoint.
using Place = std::tuple<std::string, Endpoint, Endpoint>;

bool IsOneOf(Reason reason, std::initializer_list<Reason> list) {
  return std::ranges::find(list, reason) != list.end();
}

// Such a reason says nothing about what is wrong at this end.
bool IsPassive(Reason reason) {
  return IsOneOf(reason,
                 {kNone, kLittleTraffic, kNegotiating, kNoAnswer, kPeerDeclined,
                  kPeerUid, kPeerHandedBack, kPeerGone, kIdle, kShortLived,
                  kResizing, kRingFull, kStalled, kPaused});
}

bool IsPaused(const Process& process, const Connection& connection) {
  return state::Covers(process.totals.pause, connection.socket.local.port,
                       connection.socket.peer.port);
}

// Reads each thing about the rest of the host when it is first needed.
class Host {
 public:
  // `whole` is a snapshot without a filter, if there is one.
  explicit Host(const Snapshot* whole) : whole_(whole) {}

  // What keeps the other end on TCP, if that is in the same namespace and runs
  // smcsock. kNone if nothing does.
  std::optional<Reason> ReasonOfPeer(const std::string& network,
                                     const TcpSocket& socket) {
    if (!reasons_) ListReasons(whole_ != nullptr ? *whole_ : TakeSnapshot({}));
    const auto found = reasons_->find({network, socket.peer, socket.local});
    return found != reasons_->end() ? std::optional(found->second)
                                    : std::nullopt;
  }

  bool HasPeerOutside(const std::string& network, const TcpSocket& socket) {
    if (!networks_) ListNetworks();
    const auto found = networks_->find({socket.peer, socket.local});
    return found != networks_->end() && found->second != network;
  }

 private:
  void ListReasons(const Snapshot& snapshot) {
    reasons_.emplace();
    for (const Process& process : snapshot.processes) {
      for (const Connection& each : process.connections) {
        Reason reason = each.reason();
        if (each.state.mode != state::Mode::kTcp || IsPassive(reason)) {
          reason = IsPaused(process, each) ? kPaused : kNone;
        }
        // Of several holders, the one that uses the socket knows best.
        const auto [entry, added] = reasons_->try_emplace(
            {process.network, each.socket.local, each.socket.peer}, reason);
        if (!added && reason != kUnseen &&
            IsOneOf(entry->second, {kUnseen, kNone})) {
          entry->second = reason;
        }
      }
    }
  }

  void ListNetworks() {
    networks_.emplace();
    std::set<std::string> seen;
    for (const int pid : ListNumbers("/proc")) {
      const std::string directory = absl::StrCat("/proc/", pid);
      const std::string network = ReadLink(directory + "/ns/net");
      if (network.empty() || !seen.insert(network).second) continue;
      for (const auto& [inode, socket] : ReadTcpTable(directory)) {
        (*networks_)[{socket.local, socket.peer}] = network;
      }
    }
  }

  const Snapshot* whole_;
  std::optional<std::map<Place, Reason>> reasons_;
  std::optional<std::map<std::pair<Endpoint, Endpoint>, std::string>> networks_;
};

Reason Refine(const Process& process, Connection& connection, Host& host) {
  const Reason reason = connection.reason();
  if (IsPassive(reason) && IsPaused(process, connection)) return kPaused;
  // On a host with a device, the user may have meant it for this peer.
  const bool lacks_rdma =
      reason == kNoRdmaDevice && access(wr::kCmDevice, F_OK) != 0;
  if (reason == kNoKey || lacks_rdma) {
    return host.HasPeerOutside(process.network, connection.socket)
               ? kOtherNamespace
               : reason;
  }
  if (!IsOneOf(reason, {kNoAnswer, kPeerDeclined, kPeerUid, kPeerHandedBack,
                        kPaused})) {
    return reason;
  }
  const std::optional<Reason> peer =
      host.ReasonOfPeer(process.network, connection.socket);
  if (peer == kPaused) return kPaused;
  if (peer.value_or(kNone) != kNone) {
    connection.peer_reason = *peer;
    return reason == kPeerHandedBack ? reason : kPeerDeclined;
  }
  // The pause is over, and no traffic has come since.
  const bool resumed = peer || process.totals.pause.generation != 0;
  return reason == kPaused && resumed ? kLittleTraffic : reason;
}

// Takes the marks out of code spans and links.
std::string PlainText(absl::string_view markdown) {
  std::string text;
  for (size_t i = 0; i < markdown.size(); ++i) {
    if (markdown.substr(i, 2) == "](") {
      i = std::min(markdown.find(')', i), markdown.size());
    } else if (markdown[i] != '`' && markdown[i] != '[') {
      text += markdown[i];
    }
  }
  return text;
}

}  // namespace

Snapshot TakeExplainedSnapshot(const Filter& filter) {
  const Snapshot original = TakeSnapshot(filter);
  Snapshot snapshot = original;
  Host host(filter.pids.empty() ? &original : nullptr);
  for (Process& process : snapshot.processes) {
    for (Connection& connection : process.connections) {
      if (connection.state.mode != state::Mode::kTcp) continue;
      connection.state.reason =
          static_cast<uint8_t>(Refine(process, connection, host));
    }
  }
  return snapshot;
}

std::string WhyOnTcp(const Connection& connection) {
  std::string text = ReasonText(connection.reason());
  if (connection.peer_reason != kNone) {
    absl::StrAppend(&text, ": ", ReasonText(connection.peer_reason));
  }
  return text;
}

std::string Remedy(const Connection& connection) {
  const bool at_peer = connection.peer_reason != kNone;
  const std::string code = absl::StrCat(
      "| `", ReasonName(at_peer ? connection.peer_reason : connection.reason()),
      "` | ");
  const absl::string_view page = kTroubleshooting;
  const size_t start = page.find(code);
  if (start == absl::string_view::npos) return "Use a later release of smcctl.";
  const absl::string_view row =
      page.substr(start, page.find(" |\n", start) - start);
  return absl::StrCat(at_peer ? "At the peer: " : "",
                      PlainText(row.substr(row.rfind(" | ") + 3)));
}

}  // namespace smcsock::cli
