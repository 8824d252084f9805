// Decodes what a process publishes. The bytes are untrusted.

#ifndef SMCSOCK_TOOLS_CLI_STATE_FILE_H_
#define SMCSOCK_TOOLS_CLI_STATE_FILE_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "smc/state/layout.h"

namespace smcsock::cli {

// Room for half a million connections. A larger file is not read.
inline constexpr size_t kMaxStateSize = size_t{128} << 20;

struct LinkGroup {
  // How many of the links that it once had are gone or have failed.
  size_t LostLinks() const;

  state::Group group;
  std::vector<state::Link> links;  // By number.
};

struct ProcessState {
  // The header, with the counts of the live blocks added.
  state::Header totals{};
  // Modes are in range, and no ring is more than full.
  std::vector<state::Connection> connections;
  std::vector<LinkGroup> groups;  // By id.
};

// A file that was read three times in a row. That lets a count be caught while
// it moves, so that no total is too low or too high.
struct Readings {
  std::string_view before;
  std::string_view bytes;
  std::string_view after;
};
// Whether to read again, for the sake of the links' totals.
bool LinksMoved(const Readings& readings);

// Null if the header is from a later release. Blocks that make no sense are
// left out: the process may be rewriting them.
std::optional<ProcessState> ParseState(const Readings& readings);
// For bytes that do not change.
std::optional<ProcessState> ParseState(std::string_view bytes);

void Add(state::Traffic& sum, const state::Traffic& more);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_STATE_FILE_H_
