// Prometheus's text format.

#ifndef SMCSOCK_TOOLS_CLI_PROMETHEUS_H_
#define SMCSOCK_TOOLS_CLI_PROMETHEUS_H_

#include <string>

#include "tools/cli/snapshot.h"

namespace smcsock::cli {

// A series for each process, since a sum would fall whenever one ends.
// `families` is the sum that families.h gives.
std::string PrometheusText(const Snapshot& snapshot,
                           const state::Header& families);

}  // namespace smcsock::cli

#endif  // SMCSOCK_TOOLS_CLI_PROMETHEUS_H_
