// Runs one job once, on this host or against another.

#ifndef SMCSOCK_TOOLS_BENCH_TRIAL_H_
#define SMCSOCK_TOOLS_BENCH_TRIAL_H_

#include <optional>
#include <string>

#include "tools/bench/job.h"
#include "tools/bench/os.h"

namespace smcsock::bench {

struct Setup {
  std::string preload_path;
  double seconds = 0;
  // Where ServeTrials runs. Without it, the server is on this host.
  std::optional<Address> remote;
};

bool WorksBetweenHosts(const Job& job);

// `name` is "workload/contender". Throws if the trial fails.
Metrics RunTrial(const std::string& name, const Setup& setup);

// Plays the server for another host's trials, one at a time, for ever.
[[noreturn]] void ServeTrials(const Fd& listener,
                              const std::string& preload_path);

}  // namespace smcsock::bench

#endif  // SMCSOCK_TOOLS_BENCH_TRIAL_H_
