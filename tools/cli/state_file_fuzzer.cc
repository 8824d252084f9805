// Any process can offer smcctl any bytes as its state.

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/names.h"
#include "tools/cli/prometheus.h"
#include "tools/cli/state_file.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

void ParseAndShow(const std::string& bytes) {
  const std::optional<ProcessState> parsed = ParseState(bytes);
  if (!parsed) return;
  Process process{.totals = parsed->totals, .groups = parsed->groups};
  for (const state::Connection& connection : parsed->connections) {
    Require(connection.sent.ring_used <= connection.sent.ring_size);
    process.connections.push_back({.state = connection});
  }
  Table table({{}, {}});
  for (const LinkGroup& group : parsed->groups) {
    for (const state::Link& link : group.links) {
      process.command = DeviceName(link);
      table.Add({{DeviceName(link)}, {SizeText(link.ring_bytes)}});
    }
  }
  for (const char c :
       table.Render(40, /*coloured=*/false) +
           PrometheusText({.processes = {process}}, process.totals)) {
    Require(c == '\n' || (c >= ' ' && c <= '~'));
  }
}

}  // namespace
}  // namespace smcsock::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace state = smcsock::state;
  const std::string input(data, data + size);
  smcsock::cli::ParseAndShow(input);

  // Again behind a good header, so that short inputs reach the blocks.
  const state::Header header{.magic = state::kMagic,
                             .version = state::kVersion};
  std::string file(state::kHeaderSize, '\0');
  std::memcpy(file.data(), &header, sizeof header);
  smcsock::cli::ParseAndShow(file + input);
  return 0;
}
