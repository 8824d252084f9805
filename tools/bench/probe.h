// Looks at a trial's processes from outside, after the measurement.

#ifndef SMCSOCK_TOOLS_BENCH_PROBE_H_
#define SMCSOCK_TOOLS_BENCH_PROBE_H_

#include <sys/types.h>

#include <vector>

#include "tools/bench/job.h"

namespace smcsock::bench {

// Memory, descriptors and work requests, each at the end that has more. If the
// job asks for it, also what the processes do in a second of silence.
Metrics Probe(const Job& job, const std::vector<pid_t>& pids);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_PROBE_H_
