// The calls that start, replace and end processes.

#include "smc/syscalls/processes.h"

#include <alloca.h>
#include <fcntl.h>
#include <paths.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "base/private_fd.h"
#include "base/signal_deferral.h"
#include "preload/launching.h"
#include "preload/symbols.h"
#include "preload/wrap.h"
#include "smc/process/descriptors.h"
#include "smc/process/process.h"
#include "smc/syscalls/lookup.h"

namespace smcsock::preload {
namespace {

using process::Suspension;
using Strings = char* const*;
using Actions = posix_spawn_file_actions_t;

// Gathers the arguments of execl and its kin on the stack, since a vfork child
// may not allocate. `run` gets them, with `list` just past their null.
template <typename Runner>
int WithArguments(const char* first, va_list list, Runner run) {
  va_list counting;
  va_copy(counting, list);
  size_t count = 1;
  for (const char* next = first; next != nullptr; ++count)
    next = va_arg(counting, const char*);
  va_end(counting);
  auto* arguments = static_cast<const char**>(alloca(count * sizeof first));
  arguments[0] = first;
  for (size_t i = 1; i < count; ++i) arguments[i] = va_arg(list, const char*);
  return run(const_cast<Strings>(arguments));
}

// For what glibc has only since 2.39. With an older one, a library may supply
// it, or a weak reference may have found our wrapper alone.
template <typename... Arguments>
int SpawnIfPresent(const char* name, Lookup lookup, int* pidfd,
                   const char* program, Arguments... rest) {
  void* next = FindNextFunction(name);
  if (next == nullptr) next = FindInAnyLaterObject(name);
  if (next == nullptr) return ENOSYS;
  const Suspension suspension(Suspension::For::kSpawn, program);
  const int error = LaunchBySpawn(lookup, reinterpret_cast<SpawnFunction>(next),
                                  pidfd, program, rest...);
  if (error != 0) suspension.OnSpawnFailed();
  return error;
}

struct CloneStart {
  int (*function)(void*);
  void* argument;
};

int RunClone(void* start) {
  process::AfterForkInChild();
  const CloneStart copy = *static_cast<CloneStart*>(start);
  return copy.function(copy.argument);
}

}  // namespace

SMCSOCK_WRAP(int, execve,
             (const char* path, Strings arguments, Strings environment)) {
  return ToErrno(syscalls::Exec(path, [&] {
    return LaunchByExec(Lookup::kPath, path, arguments, environment,
                        SMCSOCK_REAL(execve, path, arguments, environment));
  }));
}

SMCSOCK_WRAP(int, execv, (const char* path, Strings arguments)) {
  return ToErrno(syscalls::Exec(path, [&] {
    return LaunchByExec(Lookup::kPath, path, arguments, environ,
                        SMCSOCK_REAL(execv, path, arguments));
  }));
}

SMCSOCK_WRAP(int, execvp, (const char* file, Strings arguments)) {
  return ToErrno(syscalls::Exec(file, [&] {
    return LaunchByExec(Lookup::kSearch, file, arguments, environ,
                        SMCSOCK_REAL(execvp, file, arguments));
  }));
}

SMCSOCK_WRAP(int, execvpe,
             (const char* file, Strings arguments, Strings environment)) {
  return ToErrno(syscalls::Exec(file, [&] {
    return LaunchByExec(Lookup::kSearch, file, arguments, environment,
                        SMCSOCK_REAL(execvpe, file, arguments, environment));
  }));
}

SMCSOCK_WRAP(int, fexecve, (int fd, Strings arguments, Strings environment)) {
  return ToErrno(syscalls::Exec(nullptr, [&] {
    return LaunchByExecAt(fd, "", arguments, environment, AT_EMPTY_PATH,
                          SMCSOCK_REAL(fexecve, fd, arguments, environment));
  }));
}

SMCSOCK_WRAP(int, execveat,
             (int folder, const char* path, Strings arguments,
              Strings environment, int flags)) {
  return ToErrno(syscalls::Exec(path, [&] {
    return LaunchByExecAt(
        folder, path, arguments, environment, flags,
        SMCSOCK_REAL(execveat, folder, path, arguments, environment, flags));
  }));
}

SMCSOCK_WRAP(int, execl, (const char* path, const char* first, ...)) {
  va_list list;
  va_start(list, first);
  const int result = WithArguments(
      first, list, [&](Strings all) { return Wrap_execv(path, all); });
  va_end(list);
  return result;
}

SMCSOCK_WRAP(int, execlp, (const char* file, const char* first, ...)) {
  va_list list;
  va_start(list, first);
  const int result = WithArguments(
      first, list, [&](Strings all) { return Wrap_execvp(file, all); });
  va_end(list);
  return result;
}

SMCSOCK_WRAP(int, execle, (const char* path, const char* first, ...)) {
  va_list list;
  va_start(list, first);
  const int result = WithArguments(first, list, [&](Strings all) {
    return Wrap_execve(path, all, va_arg(list, Strings));
  });
  va_end(list);
  return result;
}

SMCSOCK_WRAP(int, posix_spawn,
             (pid_t * pid, const char* path, const Actions* actions,
              const posix_spawnattr_t* attributes, Strings arguments,
              Strings environment)) {
  const Suspension suspension(Suspension::For::kSpawn, path);
  const int error =
      LaunchBySpawn(Lookup::kPath, SMCSOCK_NEXT(posix_spawn), pid, path,
                    actions, attributes, arguments, environment);
  if (error != 0) suspension.OnSpawnFailed();
  return error;
}

SMCSOCK_WRAP(int, posix_spawnp,
             (pid_t * pid, const char* file, const Actions* actions,
              const posix_spawnattr_t* attributes, Strings arguments,
              Strings environment)) {
  const Suspension suspension(Suspension::For::kSpawn, file);
  const int error =
      LaunchBySpawn(Lookup::kSearch, SMCSOCK_NEXT(posix_spawnp), pid, file,
                    actions, attributes, arguments, environment);
  if (error != 0) suspension.OnSpawnFailed();
  return error;
}

SMCSOCK_WRAP(int, pidfd_spawn,
             (int* pidfd, const char* path, const Actions* actions,
              const posix_spawnattr_t* attributes, Strings arguments,
              Strings environment)) {
  return SpawnIfPresent("pidfd_spawn", Lookup::kPath, pidfd, path, actions,
                        attributes, arguments, environment);
}

SMCSOCK_WRAP(int, pidfd_spawnp,
             (int* pidfd, const char* file, const Actions* actions,
              const posix_spawnattr_t* attributes, Strings arguments,
              Strings environment)) {
  return SpawnIfPresent("pidfd_spawnp", Lookup::kSearch, pidfd, file, actions,
                        attributes, arguments, environment);
}

// The actions are opaque later on, so this is the time to look.
SMCSOCK_WRAP(int, posix_spawn_file_actions_adddup2,
             (Actions * actions, int fd, int target)) {
  if (syscalls::Find(fd) != nullptr) descriptors::Pin(fd, Reason::kExec);
  return SMCSOCK_NEXT(posix_spawn_file_actions_adddup2)(actions, fd, target);
}

SMCSOCK_WRAP(int, system, (const char* command)) {
  const Suspension suspension(Suspension::For::kSpawn, _PATH_BSHELL);
  return SMCSOCK_NEXT(system)(command);
}

SMCSOCK_WRAP(FILE*, popen, (const char* command, const char* mode)) {
  const Suspension suspension(Suspension::For::kSpawn, _PATH_BSHELL);
  return SMCSOCK_NEXT(popen)(command, mode);
}

SMCSOCK_WRAP(int, daemon, (int keep_folder, int keep_streams)) {
  const Suspension suspension(Suspension::For::kDaemon);
  const int result = SMCSOCK_NEXT(daemon)(keep_folder, keep_streams);
  for (int fd = 0; result == 0 && keep_streams == 0 && fd <= STDERR_FILENO;
       ++fd) {
    descriptors::Close(fd, [] { return 0; });
  }
  return result;
}

SMCSOCK_WRAP(void, _exit, (int status)) {
  process::Exit();
  SMCSOCK_NEXT(_exit)(status);
}
SMCSOCK_ALIAS(_Exit, _exit);

// fork itself runs our pthread_atfork handlers. These two do not.
SMCSOCK_WRAP(pid_t, _Fork, ()) {
  return ToErrno(syscalls::Fork(SMCSOCK_REAL(_Fork)));
}

SMCSOCK_WRAP(int, clone,
             (int (*function)(void*), void* stack, int flags, void* argument,
              pid_t* parent_tid, void* tls, pid_t* child_tid)) {
  const auto real = SMCSOCK_NEXT(clone);
  if (!syscalls::IsFork(flags) || function == nullptr) {
    return real(function, stack, flags, argument, parent_tid, tls, child_tid);
  }
  CloneStart start{function, argument};
  return ToErrno(syscalls::Fork(SMCSOCK_REAL(
      clone, RunClone, stack, flags, &start, parent_tid, tls, child_tid)));
}

// Growing the descriptor table for our high numbers stalls for milliseconds
// once there is a second thread.
SMCSOCK_WRAP(int, pthread_create,
             (pthread_t * thread, const pthread_attr_t* attributes,
              void* (*function)(void*), void* argument)) {
  if (process::Tracking() && !SignalDeferral::Inside()) PrivateFd::GrowTable();
  return SMCSOCK_NEXT(pthread_create)(thread, attributes, function, argument);
}

}  // namespace smcsock::preload
