// What a worker process does. Each throws if its job fails.

#ifndef SMCSOCK_TOOLS_BENCH_ROLES_H_
#define SMCSOCK_TOOLS_BENCH_ROLES_H_

#include <functional>
#include <string>

#include "tools/bench/job.h"
#include "tools/bench/os.h"

namespace smcsock::bench {

// Serves until every client has quit. Returns the CPU time that the
// measurement took, in nanoseconds.
int64_t RunServer(const Job& job, const Fd& listener);

// A lone client calls `report` with its connections still open.
void RunClient(const Job& job, double seconds, const Address& server,
               const std::function<void(const Metrics&)>& report);

// For the jobs that have no server.
Metrics RunShape(const Job& job, double seconds);
Metrics RunAlone(const Job& job, double seconds);

// Runs `work` in `count` child processes, and waits for them.
void InProcesses(int count, const std::function<void()>& work);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_ROLES_H_
