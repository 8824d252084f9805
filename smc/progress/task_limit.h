// Whether there is room for our thread under the limits on tasks.
//
// The kernel counts threads as it counts processes. One of ours in each worker
// would halve the number of workers that a server can fork.

#ifndef SMCSOCK_SMC_PROGRESS_TASK_LIMIT_H_
#define SMCSOCK_SMC_PROGRESS_TASK_LIMIT_H_

#include <string>

namespace smcsock {

// False if RLIMIT_NPROC, or pids.max in any cgroup above the process, is small
// or half used. Tests put their own cgroup files under `root`.
bool HasRoomForThread(const std::string& root = "");

}  // namespace smcsock

#endif  // SMCSOCK_SMC_PROGRESS_TASK_LIMIT_H_
