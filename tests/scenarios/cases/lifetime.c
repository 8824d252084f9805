// Ways for a program to end, or to become another.
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

#include "peer.h"

static void* block_in_read(void* unused) {
  CHECK(read(conn, &(char){0}, 1) == -2);
  return unused;
}

static void* answer_last(void* unused) {
  expect(100);
  send_pattern(1000);
  return unused;
}

static void start_reader(void* (*function)(void*)) {
  pthread_t reader;
  CHECK(pthread_create(&reader, NULL, function, NULL) == 0);
  usleep(SOON_US);
}

#define ENDING(name, call)       \
  static void name(void) {       \
    start_reader(block_in_read); \
    send_pattern(1000);          \
    call;                        \
  }
ENDING(by_exit, exit(0))
ENDING(by__exit, _exit(0))
ENDING(by__Exit, _Exit(0))
ENDING(by_quick_exit, quick_exit(0))
ENDING(by_exit_group, syscall(SYS_exit_group, 0))
ENDING(by_exec, execlp("true", "true", NULL))

static void main_thread_leaves(void) {
  start_reader(answer_last);
  report();
  pthread_exit(NULL);
}

static void only_thread_leaves(void) {
  send_pattern(1000);
  pthread_exit(NULL);
}

static bool talk_at_exit;

__attribute__((destructor)) static void last_words(void) {
  if (talk_at_exit) answer_last(NULL);
}

static void in_exit_handlers(void) {
  talk_at_exit = true;
  CHECK(atexit(last_words) == 0);
  exit(0);
}

static void answer_at_end(void) { answer_last(NULL); }

static void in_a_library_destructor(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/library_goodbye", getenv("SCENARIO_HELPERS"));
  void (*at_unload)(void (*)(void)) =
      dlsym(dlopen(path, RTLD_NOW), "at_unload");
  at_unload(answer_at_end);
  answer_last(NULL);
  exit(0);
}

static void in_quick_exit_handlers(void) {
  CHECK(at_quick_exit(answer_at_end) == 0);
  answer_last(NULL);
  quick_exit(0);
}

// The child reads what the parent left, answers bursts, and ends the stream.
static void carry_on_as_child(void) {
  answer_last(NULL);
  await_cue();
  send_pattern(100);
  exit(0);
}

static void as_daemon(void) {
  answer_last(NULL);
  CHECK(daemon(true, true) == 0);
  // The runner ends a case by its process group, which a daemon has left.
  alarm(60);
  carry_on_as_child();
}

static void in_child_of(pid_t (*split)(void)) {
  answer_last(NULL);
  pid_t child = split();
  if (child == 0) {
    answer_last(NULL);
    _exit(0);
  }
  join(child);
  received += 100;  // The child's turn.
  sent += 1000;
  answer_last(NULL);
}

static pid_t fork_by_syscall(void) {
  return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}
static void with__Fork(void) { in_child_of(_Fork); }
static void with_syscall(void) { in_child_of(fork_by_syscall); }

static int answer_as_clone(void* unused) { return answer_last(unused) != NULL; }

static pid_t fork_by_clone(void) {
  static char stack[256 * 1024] __attribute__((aligned(16)));
  return clone(answer_as_clone, stack + sizeof stack, SIGCHLD, NULL);
}

static void with_clone(void) { in_child_of(fork_by_clone); }

static void exec_fails(void) {
  answer_last(NULL);
  FAILS(execl("/nonexistent", "nothing", NULL), ENOENT);
  answer_last(NULL);
}

// The heir echoes the socket, and does not have the library.
static char* const* cat_command(void) {
  static char script[64];
  static char* command[] = {"sh", "-c", script, NULL};
  snprintf(script, sizeof script, "exec cat <&%d >&%d", conn, conn);
  CHECK(unsetenv("LD_PRELOAD") == 0 && fcntl(conn, F_SETFD, 0) == 0);
  return command;
}

#define EXEC(name, call)                \
  static void with_##name(void) {       \
    char* const* words = cat_command(); \
    answer_last(NULL);                  \
    CHECK((call) == 0);                 \
  }
EXEC(execl, execl("/bin/sh", words[0], words[1], words[2], NULL))
EXEC(execle, execle("/bin/sh", words[0], words[1], words[2], NULL, environ))
EXEC(execlp, execlp("sh", words[0], words[1], words[2], NULL))
EXEC(execv, execv("/bin/sh", words))
EXEC(execvp, execvp("sh", words))
EXEC(execvpe, execvpe("sh", words, environ))
EXEC(fexecve, fexecve(open("/bin/sh", O_RDONLY), words, environ))
EXEC(execveat, execveat(AT_FDCWD, "/bin/sh", words, environ, 0))
EXEC(sys_execve, syscall(SYS_execve, "/bin/sh", words, environ))

// What Python's subprocess does for stdin=sock.
static void with_vfork(void) {
  CHECK(unsetenv("LD_PRELOAD") == 0);
  answer_last(NULL);
  pid_t child = vfork();
  if (child == 0) {
    if (dup2(conn, 0) == 0 && dup2(conn, 1) == 1) execlp("cat", "cat", NULL);
    _exit(1);
  }
  CHECK(close(conn) == 0);
  join(child);
}

// The kernel refuses a new user namespace to a process that has a second
// thread.
static void new_user_namespace(void) {
  answer_last(NULL);
  CHECK(unshare(CLONE_NEWUSER) == 0 || errno == EPERM || errno == ENOSPC);
  answer_last(NULL);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(by_exit),
                                              SCENARIO(by__exit),
                                              SCENARIO(by__Exit),
                                              SCENARIO(by_quick_exit),
                                              SCENARIO(by_exit_group),
                                              SCENARIO(by_exec),
                                              SCENARIO(main_thread_leaves),
                                              SCENARIO(only_thread_leaves),
                                              SCENARIO(in_exit_handlers),
                                              SCENARIO(in_a_library_destructor),
                                              SCENARIO(in_quick_exit_handlers),
                                              SCENARIO(as_daemon),
                                              SCENARIO(with__Fork),
                                              SCENARIO(with_syscall),
                                              SCENARIO(with_clone),
                                              SCENARIO(exec_fails),
                                              SCENARIO(with_execl),
                                              SCENARIO(with_execle),
                                              SCENARIO(with_execlp),
                                              SCENARIO(with_execv),
                                              SCENARIO(with_execvp),
                                              SCENARIO(with_execvpe),
                                              SCENARIO(with_fexecve),
                                              SCENARIO(with_execveat),
                                              SCENARIO(with_sys_execve),
                                              SCENARIO(with_vfork),
                                              SCENARIO(new_user_namespace),
                                              {0}};
  return run_scenario(scenarios, argc, argv);
}
