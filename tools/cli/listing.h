// What the commands that list processes have in common.

#ifndef SMCSOCK_TOOLS_CLI_LISTING_H_
#define SMCSOCK_TOOLS_CLI_LISTING_H_

#include <string>

#include "tools/cli/snapshot.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {

Cell ModeCell(state::Mode mode);

// The line that stands in for an empty table, such as of "connections".
std::string NothingToList(const std::string& things, const Snapshot& snapshot,
                          const Filter& filter);

// Says on stderr what could not be read. Returns the exit status, which is a
// failure if a pid that was asked for does not exist.
int ReportOmissions(const Snapshot& snapshot);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_LISTING_H_
