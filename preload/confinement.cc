// The calls by which a process gives up rights that the library would need.

#include "smc/syscalls/confinement.h"

#include <sys/resource.h>
#include <sys/types.h>

#include "preload/wrap.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SMCSOCK_WRAP_PAUSED(name, serve, parameters, ...)             \
  SMCSOCK_WRAP(int, name, parameters) {                               \
    return ToErrno(syscalls::serve(SMCSOCK_REAL(name, __VA_ARGS__))); \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace smcsock::preload {

SMCSOCK_WRAP_PAUSED(setuid, ChangeCredentials, (uid_t id), id)
SMCSOCK_WRAP_PAUSED(seteuid, ChangeCredentials, (uid_t id), id)
SMCSOCK_WRAP_PAUSED(setreuid, ChangeCredentials, (uid_t a, uid_t b), a, b)
SMCSOCK_WRAP_PAUSED(setresuid, ChangeCredentials, (uid_t a, uid_t b, uid_t c),
                    a, b, c)
SMCSOCK_WRAP_PAUSED(setgid, ChangeCredentials, (gid_t id), id)
SMCSOCK_WRAP_PAUSED(setegid, ChangeCredentials, (gid_t id), id)
SMCSOCK_WRAP_PAUSED(setregid, ChangeCredentials, (gid_t a, gid_t b), a, b)
SMCSOCK_WRAP_PAUSED(setresgid, ChangeCredentials, (gid_t a, gid_t b, gid_t c),
                    a, b, c)
SMCSOCK_WRAP_PAUSED(setgroups, ChangeCredentials, (size_t n, const gid_t* ids),
                    n, ids)
SMCSOCK_WRAP_PAUSED(initgroups, ChangeCredentials, (const char* user, gid_t id),
                    user, id)
SMCSOCK_WRAP_PAUSED(capset, ChangeThreadCredentials, (void* header, void* data),
                    header, data)
SMCSOCK_WRAP_PAUSED(chroot, ChangeCredentials, (const char* path), path)
SMCSOCK_WRAP_PAUSED(unshare, ChangeNamespace, (int flags), flags)
SMCSOCK_WRAP_PAUSED(setns, ChangeNamespace, (int fd, int type), fd, type)

SMCSOCK_WRAP(int, prctl,
             (int option, uint64_t a, uint64_t b, uint64_t c, uint64_t d)) {
  return ToErrno(
      syscalls::Prctl(option, a, b, SMCSOCK_REAL(prctl, option, a, b, c, d)));
}

SMCSOCK_WRAP(int, mlockall, (int flags)) {
  return ToErrno(syscalls::Mlockall(flags, SMCSOCK_REAL(mlockall, flags)));
}

SMCSOCK_WRAP(int, setrlimit, (int resource, const rlimit* limit)) {
  return ToErrno(syscalls::SetRlimit(resource, limit,
                                     SMCSOCK_REAL(setrlimit, resource, limit)));
}
SMCSOCK_ALIAS(setrlimit64, setrlimit);

SMCSOCK_WRAP(int, prlimit,
             (pid_t pid, int resource, const rlimit* limit, rlimit* old)) {
  return ToErrno(syscalls::Prlimit(
      pid, resource, limit, SMCSOCK_REAL(prlimit, pid, resource, limit, old)));
}
SMCSOCK_ALIAS(prlimit64, prlimit);

}  // namespace smcsock::preload
