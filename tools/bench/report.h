// Turns trials into medians, ratios and verdicts.

#ifndef SMCSOCK_TOOLS_BENCH_REPORT_H_
#define SMCSOCK_TOOLS_BENCH_REPORT_H_

#include <map>
#include <string>
#include <vector>

#include "tools/bench/catalog.h"
#include "tools/bench/job.h"

namespace smcsock::bench {

struct Row {
  // NaN if there is an error, or the metric was not measured.
  double Median(const std::string& metric) const;

  std::vector<Metrics> rounds;
  std::string error;
};

struct Results {
  double seconds = 0;
  int rounds = 0;
  std::vector<Workload> workloads;
  std::map<std::string, Row> rows;  // By "workload/contender".
};

std::string FormatText(const Results& results);
std::string FormatJson(const Results& results);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_REPORT_H_
