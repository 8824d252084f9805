// The workloads, their contenders and the targets that smcsock aims for.

#ifndef SMCSOCK_TOOLS_BENCH_CATALOG_H_
#define SMCSOCK_TOOLS_BENCH_CATALOG_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tools/bench/job.h"

namespace smcsock::bench {

// Plain TCP once more. How far it is from "tcp" shows the noise.
inline constexpr const char* kControl = "control";

struct Contender {
  std::string name;
  Job job;
};

// Gives a contender's median for a metric, or NaN if it was not measured.
using Lookup = std::function<double(const std::string& contender,
                                    const std::string& metric)>;

struct Target {
  enum Bound { kAtLeast, kAbove, kAtMost };

  bool MetBy(double value) const;

  std::string what;
  std::function<double(const Lookup&)> measure;
  Bound bound;
  double limit;
  std::string unit = "x";
};

struct Workload {
  std::string name;
  std::string suite;
  std::string title;
  std::vector<Contender> contenders;  // Ratios are to the first.
  std::vector<Target> targets;
};

const std::vector<Workload>& Catalog();
// One that is not in the catalog. Its name is the shape's text.
Workload WorkloadOf(const Shape& shape, const std::string& suite);

// Each name is "all", a suite, a workload or "workload/contender". Throws
// std::invalid_argument for any other.
std::vector<Workload> Select(const std::vector<std::string>& names);
// Takes "workload/contender".
Job FindJob(const std::string& name);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_CATALOG_H_
