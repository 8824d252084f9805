// A check's report, as text to paste into a bug report.

#ifndef SMCSOCK_TOOLS_CHECK_PRINT_H_
#define SMCSOCK_TOOLS_CHECK_PRINT_H_

#include <vector>

#include "tools/check/diagnosis.h"
#include "tools/check/report.h"

namespace smcsock::check {

void PrintSteps(const std::vector<Step>& steps);
void PrintReport(const Report& report, const std::vector<Step>& steps);

}  // namespace smcsock::check

#endif  // SMCSOCK_TOOLS_CHECK_PRINT_H_
