#include "smc/syscalls/confinement.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/sys.h"
#include "smc/process/process.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::syscalls {

int64_t ChangeCredentials(KernelCall real) {
  const process::Suspension suspension(process::Suspension::For::kCredentials);
  return real();
}

int64_t ChangeThreadCredentials(KernelCall real) {
  const process::Suspension suspension(
      process::Suspension::For::kThreadCredentials);
  return real();
}

int64_t ChangeNamespace(KernelCall real) {
  const process::Suspension suspension(process::Suspension::For::kNamespace);
  return real();
}

int64_t Prctl(int option, uint64_t mode, uint64_t program, KernelCall real) {
  // A filter mode with no program only asks whether there is seccomp.
  if (option == PR_SET_SECCOMP &&
      (mode == SECCOMP_MODE_STRICT || program != 0)) {
    process::EnterSandbox();
  }
  return real();
}

int64_t Seccomp(uint32_t operation, uint32_t flags, const void* program,
                KernelCall real) {
  // The other forms only ask what the kernel can do.
  if ((operation == SECCOMP_SET_MODE_FILTER && program != nullptr) ||
      (operation == SECCOMP_SET_MODE_STRICT && flags == 0)) {
    process::EnterSandbox();
  }
  return real();
}

int64_t SetRlimit(int resource, const rlimit* limit, KernelCall real) {
  return Prlimit(0, resource, limit, real);
}

int64_t Prlimit(pid_t pid, int resource, const rlimit* limit, KernelCall real) {
  if (resource == RLIMIT_NPROC && limit != nullptr && !Bypassed() &&
      (pid == 0 || pid == sys::Call(SYS_getpid))) {
    process::BeforeThreadLimit(limit->rlim_cur);
  }
  return real();
}

int64_t Mlockall(int flags, KernelCall real) {
  if ((flags & MCL_CURRENT) == 0 || Bypassed()) return real();
  // Our rings go, and come back unlocked.
  const process::Suspension suspension(process::Suspension::For::kLockMemory);
  return real();
}

}  // namespace smcsock::syscalls
