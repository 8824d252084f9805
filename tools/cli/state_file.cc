#include "tools/cli/state_file.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace smcsock::cli {
namespace {

// Generous: links that failed may linger beside their replacements.
constexpr size_t kMostLinks = 8 * state::kMaxLinks;

template <typename T>
T Load(std::string_view bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

void AddConnection(std::string_view block, ProcessState& out) {
  auto connection = Load<state::Connection>(block);
  if (connection.mode > state::Mode::kRdma) return;
  for (state::Direction* way : {&connection.sent, &connection.received}) {
    way->ring_used = std::min(way->ring_used, way->ring_size);
  }
  Add(out.totals.sent, connection.sent.traffic);
  Add(out.totals.received, connection.received.traffic);
  out.totals.ring_full_stalls += connection.sent.ring_full_stalls;
  out.connections.push_back(connection);
}

void AddLink(const state::Link& link, state::Header& totals) {
  totals.posts += link.posts;
  totals.work_requests += link.work_requests;
  totals.send_completions += link.send_completions;
  totals.receive_completions += link.receive_completions;
  totals.wakeups += link.wakeups;
}

}  // namespace

void Add(state::Traffic& sum, const state::Traffic& more) {
  sum.tcp_bytes += more.tcp_bytes;
  sum.shm_bytes += more.shm_bytes;
  sum.rdma_bytes += more.rdma_bytes;
}

std::optional<ProcessState> ParseState(std::string_view bytes) {
  if (bytes.size() < state::kHeaderSize) return std::nullopt;
  ProcessState out{.totals = Load<state::Header>(bytes)};
  if (out.totals.magic != state::kMagic ||
      out.totals.version != state::kVersion) {
    return std::nullopt;
  }

  std::map<uint32_t, LinkGroup> groups;
  for (bytes.remove_prefix(state::kHeaderSize);
       bytes.size() >= state::kBlockSize;
       bytes.remove_prefix(state::kBlockSize)) {
    const auto kind = Load<state::Kind>(bytes);
    if (kind == state::Kind::kConnection) {
      AddConnection(bytes, out);
    } else if (kind == state::Kind::kGroup) {
      const auto group = Load<state::Group>(bytes);
      groups[group.id].group = group;
    } else if (kind == state::Kind::kLink) {
      const auto link = Load<state::Link>(bytes);
      AddLink(link, out.totals);
      auto& links = groups[link.group_id].links;
      if (links.size() < kMostLinks) {
        links.insert(std::ranges::upper_bound(links, link.number, {},
                                              &state::Link::number),
                     link);
      }
    }
  }

  for (auto& [id, entry] : groups) {
    // This also drops links whose group has no block.
    if (entry.group.mode != state::Mode::kShm &&
        entry.group.mode != state::Mode::kRdma) {
      continue;
    }
    out.groups.push_back(std::move(entry));
  }
  return out;
}

}  // namespace smcsock::cli
