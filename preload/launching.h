// libc's ways to start a program, taken through smc/launch/launch.h.

#ifndef SMCSOCK_PRELOAD_LAUNCHING_H_
#define SMCSOCK_PRELOAD_LAUNCHING_H_

#include <spawn.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "smc/launch/launch.h"

namespace smcsock::preload {

using Lookup = launch::Request::Lookup;

// Each makes the program's own call, `real`, unless it has to change. They
// return -errno, if at all.
int64_t LaunchByExec(Lookup lookup, const char* name, launch::Strings arguments,
                     launch::Strings environment,
                     absl::FunctionRef<int64_t()> real);
int64_t LaunchByExecAt(int folder, const char* name, launch::Strings arguments,
                       launch::Strings environment, int flags,
                       absl::FunctionRef<int64_t()> real);

using SpawnFunction = int (*)(int*, const char*,
                              const posix_spawn_file_actions_t*,
                              const posix_spawnattr_t*, launch::Strings,
                              launch::Strings);

// For posix_spawn and its kin. Returns 0 or an errno, as they do.
int LaunchBySpawn(Lookup lookup, SpawnFunction real, int* child,
                  const char* name, const posix_spawn_file_actions_t* actions,
                  const posix_spawnattr_t* attributes,
                  launch::Strings arguments, launch::Strings environment);

}  // namespace smcsock::preload

#endif  // SMCSOCK_PRELOAD_LAUNCHING_H_
