// Children and sandboxes that Python cannot set up.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "peer.h"

static void vfork_and_close(void) {
  expect(100);
  pid_t child = vfork();
  if (child == 0) {
    close(conn);
    close_range(3, ~0U, 0);
    execlp("true", "true", NULL);
    _exit(1);
  }
  join(child);
  expect(100);
}

static void spawn_with_file_actions(void) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, conn, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, conn, STDOUT_FILENO);
  char* command[] = {"head", "-c1000", NULL};
  pid_t child;
  CHECK(posix_spawnp(&child, command[0], &actions, NULL, command, environ) ==
        0);
  join(child);
}

static const char* echo_command(void) {
  static char command[64];
  CHECK(fcntl(conn, F_SETFD, 0) == 0);
  snprintf(command, sizeof command, "head -c1000 <&%d >&%d", conn, conn);
  return command;
}

// The child echoes 1000 bytes between the parent's reads and writes.
static void between_io(void (*run_child)(void)) {
  expect(100);
  send_pattern(100);
  run_child();
  expect(100);
  send_pattern(100);
}

static void run_system(void) { CHECK(system(echo_command()) == 0); }
static void run_popen(void) { CHECK(pclose(popen(echo_command(), "r")) == 0); }

static void with_posix_spawn(void) { between_io(spawn_with_file_actions); }
static void with_system(void) { between_io(run_system); }
static void with_popen(void) { between_io(run_popen); }

#define ALLOW(name)                              \
  BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), \
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

// Like sshd's filter: anything but the basics is fatal.
static void enter_sandbox(void) {
  // clang-format off
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(read), ALLOW(write), ALLOW(writev), ALLOW(close), ALLOW(shutdown), ALLOW(ppoll),
      ALLOW(futex), ALLOW(clock_gettime), ALLOW(getpid), ALLOW(gettid), ALLOW(rt_sigprocmask),
      ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(madvise), ALLOW(exit), ALLOW(exit_group),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
  };
  // clang-format on
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 ||
        errno == EINVAL);
}

static void sandboxed(void) {
  expect(100);
  send_pattern(100);
  enter_sandbox();
  CHECK(ppoll(&(struct pollfd){.fd = conn, .events = POLLIN}, 1, NULL, NULL) ==
        1);
  expect(100);
  await_cue();
  send_pattern(100);
  CHECK(shutdown(conn, SHUT_WR) == 0 && close(conn) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(vfork_and_close), SCENARIO(with_posix_spawn),
      SCENARIO(with_system),     SCENARIO(with_popen),
      SCENARIO(sandboxed),       {0}};
  return run_scenario(scenarios, argc, argv);
}
