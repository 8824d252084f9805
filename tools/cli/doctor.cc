// smcctl doctor

#include <algorithm>
#include <array>
#include <cstdio>

#include "tools/cli/checks.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace smcsock::cli {
namespace {

void PrintFindings(const std::vector<Finding>& findings, int failures) {
  constexpr std::array kColours = {Colour::kGreen, Colour::kYellow,
                                   Colour::kRed};
  Table table({{}, {}, {}});
  for (const Finding& finding : findings) {
    table.Add({{VerdictName(finding.verdict), kColours[finding.verdict]},
               {finding.check},
               {finding.detail}});
    if (!finding.remedy.empty()) table.Add({{}, {}, {"-> " + finding.remedy}});
  }
  table.Print();
  if (failures == 0) {
    std::puts("\nsmcsock works here.");
  } else {
    std::printf("\n%d check%s failed.\n", failures, failures == 1 ? "" : "s");
  }
}

}  // namespace

int Doctor(const Options& options) {
  const std::vector<Finding> findings = RunChecks();
  const int failures =
      std::ranges::count(findings, Finding::kFail, &Finding::verdict);
  if (options.json) {
    PrintFindingsJson(findings);
  } else {
    PrintFindings(findings, failures);
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace smcsock::cli
