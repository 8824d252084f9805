#include "tools/cli/state_file.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "wr/types.h"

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

// `before` and `after` are the earlier count, read on either side of `count`.
uint64_t Total(uint64_t before, uint64_t count, uint64_t after) {
  constexpr uint64_t kMoving = state::Earlier::kMoving;
  return before == after && (after & kMoving) == 0 ? after + count
                                                   : after & ~kMoving;
}

void AddCounts(const Readings& block, state::Header& totals) {
  const state::Earlier before = Load<state::Connection>(block.before).earlier;
  const auto now = Load<state::Connection>(block.bytes);
  const state::Earlier after = Load<state::Connection>(block.after).earlier;
  for (const auto path : state::kPaths) {
    totals.sent.*path +=
        Total(before.sent.*path, now.sent.traffic.*path, after.sent.*path);
    totals.received.*path +=
        Total(before.received.*path, now.received.traffic.*path,
              after.received.*path);
  }
  totals.ring_full_stalls +=
      Total(before.ring_full_stalls, now.sent.ring_full_stalls,
            after.ring_full_stalls);
}

void AddConnection(std::string_view block, ProcessState& out) {
  auto connection = Load<state::Connection>(block);
  if (connection.mode > state::Mode::kRdma) return;
  for (state::Direction* way : {&connection.sent, &connection.received}) {
    way->ring_used = std::min(way->ring_used, way->ring_size);
  }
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

size_t LinkGroup::LostLinks() const {
  const size_t working =
      std::ranges::count_if(links, [](const state::Link& link) {
        return link.qp_state != static_cast<uint8_t>(wr::QpState::kErr);
      });
  return std::max<size_t>(group.most_links, links.size()) - working;
}

void Add(state::Traffic& sum, const state::Traffic& more) {
  sum.tcp_bytes += more.tcp_bytes;
  sum.shm_bytes += more.shm_bytes;
  sum.rdma_bytes += more.rdma_bytes;
}

std::optional<ProcessState> ParseState(std::string_view bytes) {
  return ParseState({bytes, bytes, bytes});
}

bool LinksMoved(const Readings& readings) {
  if (std::min(readings.before.size(), readings.after.size()) <
      state::kHeaderSize) {
    return false;
  }
  const uint64_t moves = Load<state::Header>(readings.before).link_moves;
  return moves % 2 != 0 ||
         moves != Load<state::Header>(readings.after).link_moves;
}

std::optional<ProcessState> ParseState(const Readings& readings) {
  const std::string_view bytes = readings.bytes.substr(
      0, std::min(readings.before.size(), readings.after.size()));
  if (bytes.size() < state::kHeaderSize) return std::nullopt;
  ProcessState out{.totals = Load<state::Header>(bytes)};
  if (out.totals.magic != state::kMagic || out.totals.version == 0 ||
      out.totals.version > state::kVersion) {
    return std::nullopt;
  }

  std::map<uint32_t, LinkGroup> groups;
  for (size_t at = state::kHeaderSize; at + state::kBlockSize <= bytes.size();
       at += state::kBlockSize) {
    const std::string_view block = bytes.substr(at);
    const auto kind = Load<state::Kind>(block);
    if (kind == state::Kind::kConnection || kind == state::Kind::kClosed) {
      AddCounts({readings.before.substr(at), block, readings.after.substr(at)},
                out.totals);
    }
    if (kind == state::Kind::kConnection) {
      AddConnection(block, out);
    } else if (kind == state::Kind::kGroup) {
      const auto group = Load<state::Group>(block);
      groups[group.id].group = group;
    } else if (kind == state::Kind::kLink) {
      const auto link = Load<state::Link>(block);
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
