// Turns what two ends found into steps that passed or failed.

#ifndef SMCSOCK_TOOLS_CHECK_DIAGNOSIS_H_
#define SMCSOCK_TOOLS_CHECK_DIAGNOSIS_H_

#include <string>
#include <vector>

#include "tools/check/report.h"
#include "tools/cli/checks.h"

namespace smcsock::check {

struct Step {
  std::string end;  // "client", "server" or "both": where to act.
  cli::Finding finding;
};

// What RDMA needs before it is tried. The report need not have the trials.
std::vector<Step> Prerequisites(const Report& report);

// Every step, in the order in which a connection takes them.
std::vector<Step> Diagnose(const Report& report);

bool AnyFailed(const std::vector<Step>& steps);

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_DIAGNOSIS_H_
