#include "preload/launching.h"

#include <unistd.h>

#include "base/glibc.h"
#include "base/symbol_table.h"
#include "base/sys.h"
#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/process/process.h"

namespace smcsock::preload {
namespace {

using launch::Strings;

// A sandbox may kill the process for looking at the file.
int64_t Launch(Lookup lookup, const char* name, Strings environment,
               bool may_pass_file, launch::Start start) {
  if (!process::Tracking()) return start(name, environment);
  return launch::Launch({.name = name,
                         .lookup = lookup,
                         .environment = environment,
                         .preload = OwnObject().l_name,
                         .may_pass_file = may_pass_file},
                        start);
}

}  // namespace

int64_t LaunchByExec(Lookup lookup, const char* name, Strings arguments,
                     Strings environment, absl::FunctionRef<int64_t()> real) {
  return Launch(
      lookup, name, environment, /*may_pass_file=*/true,
      [&](const char* path, Strings used) {
        if (path == name && used == environment) return real();
        const auto exec = reinterpret_cast<decltype(&execve)>(
            FindNextFunction(lookup == Lookup::kSearch ? "execvpe" : "execve"));
        return ToCode(exec(path, arguments, used));
      });
}

int64_t LaunchByExecAt(int folder, const char* name, Strings arguments,
                       Strings environment, int flags,
                       absl::FunctionRef<int64_t()> real) {
  if (!process::Tracking()) return real();
  return launch::LaunchAt(
      folder, {name, Lookup::kDescriptor, environment, OwnObject().l_name},
      [&](const char* /*path*/, Strings used) {
        if (used == environment) return real();
        return sys::Call(SYS_execveat, folder, name, arguments, used, flags);
      });
}

int LaunchBySpawn(Lookup lookup, SpawnFunction real, int* child,
                  const char* name, const posix_spawn_file_actions_t* actions,
                  const posix_spawnattr_t* attributes, Strings arguments,
                  Strings environment) {
  return static_cast<int>(
      -Launch(lookup, name, environment, glibc::IsSingleThreaded(),
              [&](const char* path, Strings used) {
                return -real(child, path, actions, attributes, arguments, used);
              }));
}

}  // namespace smcsock::preload
