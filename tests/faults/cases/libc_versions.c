// What a program meets when its libc is older or newer than the library's.
#include <spawn.h>
#include <sys/wait.h>

#include "pair.h"

typedef int spawner(int* pidfd, const char* program,
                    const posix_spawn_file_actions_t* actions,
                    const posix_spawnattr_t* attributes, char* const* arguments,
                    char* const* environment);
// Weak, as in a program that is built for several versions of libc.
__attribute__((weak)) spawner pidfd_spawn, pidfd_spawnp;
#pragma weak epoll_pwait2

static bool libc_has(const char* name) {
  return dlsym(dlopen("libc.so.6", RTLD_NOW), name) != NULL;
}

static void lookups_tell_the_truth(void) {
  const char* names[] = {"epoll_pwait2", "pidfd_spawn", "pidfd_spawnp", NULL};
  for (const char** name = names; *name; name++) {
    bool present = libc_has(*name);
    dlerror();
    CHECK((dlsym(RTLD_DEFAULT, *name) != NULL) == present);
    CHECK((dlerror() == NULL) == present);
    CHECK((dlsym(RTLD_NEXT, *name) != NULL) == present);
  }
}

static void weak_calls(void) {
  if (epoll_pwait2) {
    struct epoll_event event;
    int count =
        epoll_pwait2(epoll_create1(0), &event, 1, &(struct timespec){0}, NULL);
    CHECK(libc_has("epoll_pwait2") ? count == 0 : count < 0 && errno == ENOSYS);
  }
  if (pidfd_spawn) {
    char* command[] = {"missing", NULL};
    CHECK(pidfd_spawn(&(int){0}, "/missing", NULL, NULL, command, environ) ==
          (libc_has("pidfd_spawn") ? ENOENT : ENOSYS));
  }
}

enum { HEIR_FD = 9 };

static void heir(void) {
  char text[4];
  alarm(5 * setting("SCENARIO_SLOWDOWN"));
  CHECK(recv(HEIR_FD, text, 4, MSG_WAITALL) == 4 &&
        memcmp(text, "ping", 4) == 0);
  CHECK(write(HEIR_FD, "pong", 4) == 4);
}

static void inherit_by(const char* name) {
  spawner* spawn = dlsym(RTLD_DEFAULT, name);
  if (!spawn) skip("this libc has no pidfd_spawn");
  struct loop loop = connect_to_self();
  CHECK(dup2(loop.in, HEIR_FD) == HEIR_FD);
  put_and_await(warm(loop), "ping", 4);
  // A child without the library finds only what is in the kernel.
  char* command[] = {"libc_versions", "heir", NULL};
  char* plain[] = {"SCENARIO_SLOWDOWN=1", NULL};
  int pidfd;
  CHECK(spawn(&pidfd, "/proc/self/exe", NULL, NULL, command, plain) == 0);
  siginfo_t end;
  CHECK(waitid(P_PIDFD, pidfd, &end, WEXITED) == 0);
  CHECK(end.si_code == CLD_EXITED && end.si_status == 0);
  char text[4];
  CHECK(recv(loop.out, text, 4, MSG_WAITALL) == 4 &&
        memcmp(text, "pong", 4) == 0);
}

static void spawn_by_pidfd(void) {
  inherit_by("pidfd_spawn");
  inherit_by("pidfd_spawnp");
}

static void* read_until_cancelled(void* loop) {
  char byte;
  CHECK(read(((struct loop*)loop)->in, &byte, 1) == 1 && false);
  return NULL;
}

static void late_unwinder(void) {
  struct loop loop = warm(connect_to_self());
  CHECK(!dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_NOLOAD));
  pthread_t reader = start_thread(read_until_cancelled, &loop);
  usleep(SOON_US);
  void* result;
  CHECK(pthread_cancel(reader) == 0 && pthread_join(reader, &result) == 0);
  CHECK(result == PTHREAD_CANCELED);
  CHECK(accelerated(loop));
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(lookups_tell_the_truth), SCENARIO(weak_calls),    SCENARIO(heir),
      SCENARIO(spawn_by_pidfd),         SCENARIO(late_unwinder), {0}};
  return run_alone(scenarios, argc, argv);
}
