// buffer_limit FILE COMMAND...: runs the command as if net.core.wmem_max and
// rmem_max had the value that FILE holds at the moment. A network namespace
// cannot have limits of its own, so this process makes the command's setsockopt
// calls for it.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "pair.h"

#define LOAD(field) \
  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, then, otherwise) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then, otherwise)

static const char* limit_file;
static int notices;

static int intercept_buffer_sizes(void) {
  struct sock_filter steps[] = {
      LOAD(nr),
      IF_EQUAL(SYS_setsockopt, 0, 6),
      LOAD(args[1]),
      IF_EQUAL(SOL_SOCKET, 0, 4),
      LOAD(args[2]),
      IF_EQUAL(SO_SNDBUF, 1, 0),
      IF_EQUAL(SO_RCVBUF, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      SECCOMP_FILTER_FLAG_NEW_LISTENER,
                      &(struct sock_fprog){COUNT(steps), steps});
}

static int number_after(const char* path, const char* label) {
  char text[4096] = {0};
  int fd = open(path, O_RDONLY);
  if (fd < 0) return -1;
  ssize_t count = read(fd, text, sizeof text - 1);
  close(fd);
  const char* found = count > 0 ? strstr(text, label) : NULL;
  return found ? atoi(found + strlen(label)) : -1;
}

// Returns 0 or an errno value. The caller may die at any moment.
static int set_for_caller(const struct seccomp_notif* call) {
  char status[64];
  snprintf(status, sizeof status, "/proc/%u/status", call->pid);
  unsigned size, limit = number_after(limit_file, "");
  struct iovec ours = {&size, sizeof size},
               theirs = {(void*)call->data.args[3], sizeof size};
  if (process_vm_readv(call->pid, &ours, 1, &theirs, 1, 0) < 0) return errno;
  if (size > limit) size = limit;
  int process = syscall(SYS_pidfd_open, number_after(status, "Tgid:"), 0);
  int fd = syscall(SYS_pidfd_getfd, process, call->data.args[0], 0);
  int result =
      setsockopt(fd, SOL_SOCKET, call->data.args[2], &size, sizeof size);
  int error = result == 0 ? 0 : errno;
  close(fd);
  close(process);
  return error;
}

static void* serve(void* unused) {
  for (;;) {
    struct seccomp_notif call = {0};
    if (ioctl(notices, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    struct seccomp_notif_resp reply = {.id = call.id,
                                       .error = -set_for_caller(&call)};
    ioctl(notices, SECCOMP_IOCTL_NOTIF_SEND, &reply);
  }
  return unused;
}

// A filter binds only the thread that installs it, and that thread's children.
static void* start_command(void* command) {
  char** words = command;
  if ((notices = intercept_buffer_sizes()) < 0) _exit(SKIPPED);
  if (fork() == 0) {
    setenv("LD_PRELOAD", getenv("COMMAND_PRELOAD") ?: "", 1);
    CHECK(execvp(words[0], words) == 0);
  }
  return NULL;
}

int main(int argc, char** argv) {
  CHECK(argc > 2);
  limit_file = argv[1];
  CHECK(pthread_join(start_thread(start_command, argv + 2), NULL) == 0);
  start_thread(serve, NULL);
  int status;
  CHECK(wait(&status) > 0);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
