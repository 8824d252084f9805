#include "smc/syscalls/processes.h"

#include <sched.h>

#include "smc/process/process.h"

namespace smcsock::syscalls {

bool IsFork(uint64_t clone_flags) {
  return (clone_flags & (CLONE_VM | CLONE_FILES)) == 0;
}

int64_t Fork(KernelCall real) { return process::Fork(real); }

int64_t Clone(uint64_t flags, KernelCall real) {
  return IsFork(flags) ? Fork(real) : real();
}

int64_t Clone3(const uint64_t* flags, KernelCall real) {
  return flags != nullptr ? Clone(*flags, real) : real();
}

int64_t Exec(const char* path, KernelCall real) {
  const process::Suspension suspension(process::Suspension::For::kExec, path);
  return real();
}

int64_t ExecAt(int /*folder*/, const char* path, KernelCall real) {
  return Exec(path, real);
}

int64_t ExitGroup(KernelCall real) {
  process::Exit();
  return real();
}

}  // namespace smcsock::syscalls
