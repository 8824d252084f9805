// Whether a cgroup lets the process use less CPU than its cores could give.

#ifndef SMCSOCK_SMC_PROGRESS_CPU_QUOTA_H_
#define SMCSOCK_SMC_PROGRESS_CPU_QUOTA_H_

#include <string>

namespace smcsock {

// Tests put their own files under `root`.
bool HasCpuQuota(int cores, const std::string& root = "");

// Those that this thread may run on.
int CountCores();

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_CPU_QUOTA_H_
