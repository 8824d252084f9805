// The calls by which a process gives up rights that the library would need.

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "preload/wrap.h"
#include "smc/process/process.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SMCSOCK_WRAP_PAUSED(name, purpose, parameters, arguments)            \
  SMCSOCK_WRAP(int, name, parameters) {                                      \
    const process::Suspension suspension(process::Suspension::For::purpose); \
    return SMCSOCK_NEXT(name) arguments;                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace smcsock::preload {

SMCSOCK_WRAP_PAUSED(setuid, kCredentials, (uid_t id), (id))
SMCSOCK_WRAP_PAUSED(seteuid, kCredentials, (uid_t id), (id))
SMCSOCK_WRAP_PAUSED(setreuid, kCredentials, (uid_t a, uid_t b), (a, b))
SMCSOCK_WRAP_PAUSED(setresuid, kCredentials, (uid_t a, uid_t b, uid_t c),
                    (a, b, c))
SMCSOCK_WRAP_PAUSED(setgid, kCredentials, (gid_t id), (id))
SMCSOCK_WRAP_PAUSED(setegid, kCredentials, (gid_t id), (id))
SMCSOCK_WRAP_PAUSED(setregid, kCredentials, (gid_t a, gid_t b), (a, b))
SMCSOCK_WRAP_PAUSED(setresgid, kCredentials, (gid_t a, gid_t b, gid_t c),
                    (a, b, c))
SMCSOCK_WRAP_PAUSED(setgroups, kCredentials, (size_t n, const gid_t* ids),
                    (n, ids))
SMCSOCK_WRAP_PAUSED(initgroups, kCredentials, (const char* user, gid_t id),
                    (user, id))
SMCSOCK_WRAP_PAUSED(capset, kCredentials, (void* header, void* data),
                    (header, data))
SMCSOCK_WRAP_PAUSED(chroot, kCredentials, (const char* path), (path))
SMCSOCK_WRAP_PAUSED(unshare, kNamespace, (int flags), (flags))
SMCSOCK_WRAP_PAUSED(setns, kNamespace, (int fd, int type), (fd, type))

SMCSOCK_WRAP(int, prctl,
             (int option, uint64_t a, uint64_t b, uint64_t c, uint64_t d)) {
  const auto real = SMCSOCK_NEXT(prctl);
  // A filter mode with no program only asks whether there is seccomp.
  if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || b != 0))
    process::EnterSandbox();
  return real(option, a, b, c, d);
}

SMCSOCK_WRAP(int, setrlimit, (int resource, const rlimit* limit)) {
  if (resource == RLIMIT_NPROC && limit != nullptr)
    process::BeforeThreadLimit(limit->rlim_cur);
  return SMCSOCK_NEXT(setrlimit)(resource, limit);
}
SMCSOCK_ALIAS(setrlimit64, setrlimit);

SMCSOCK_WRAP(int, prlimit,
             (pid_t pid, int resource, const rlimit* limit, rlimit* old)) {
  if (resource == RLIMIT_NPROC && limit != nullptr && !Bypassed() &&
      (pid == 0 || pid == getpid())) {
    process::BeforeThreadLimit(limit->rlim_cur);
  }
  return SMCSOCK_NEXT(prlimit)(pid, resource, limit, old);
}
SMCSOCK_ALIAS(prlimit64, prlimit);

}  // namespace smcsock::preload
