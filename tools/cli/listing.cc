#include "tools/cli/listing.h"

#include "absl/strings/str_cat.h"
#include "tools/cli/names.h"

namespace smcsock::cli {

Cell ModeCell(state::Mode mode) {
  return {ModeName(mode),
          mode == state::Mode::kTcp ? Colour::kYellow : Colour::kGreen};
}

std::string NothingToList(const std::string& things, const Snapshot& snapshot,
                          const Filter& filter) {
  if (!filter.empty()) return absl::StrCat("No ", things, " match.\n");
  return absl::StrCat("No ", things, ".",
                      snapshot.processes.empty()
                          ? " Start both ends with `smcctl run PROGRAM`."
                          : "",
                      "\n");
}

int ReportOmissions(const Snapshot& snapshot) {
  for (const std::string& sentence : Omissions(snapshot)) Warn(sentence);
  return snapshot.missing.empty() ? 0 : 1;
}

}  // namespace smcsock::cli
