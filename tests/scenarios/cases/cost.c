// Counts the system calls and allocations of reads and writes on a busy ring.
// One thread holds both ends, so it never has to wait, however loaded the
// machine is.
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "waits.h"

enum { BURSTS = 64, ROUNDS = BURSTS * BURST };

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

static _Thread_local unsigned long mallocs;

void* malloc(size_t size) { return mallocs++, __libc_malloc(size); }
void* calloc(size_t count, size_t size) {
  return mallocs++, __libc_calloc(count, size);
}
void* realloc(void* old, size_t size) {
  return mallocs++, __libc_realloc(old, size);
}
void* aligned_alloc(size_t alignment, size_t size) {
  return mallocs++, __libc_memalign(alignment, size);
}
int posix_memalign(void** out, size_t alignment, size_t size) {
  return (*out = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}

// The library has an allocator of its own, but libc may call malloc for it.
static unsigned long allocations(void) {
  unsigned long (*own)(void) = dlsym(RTLD_DEFAULT, "smcsock_allocations");
  CHECK(own != NULL);
  return own() + mallocs;
}

static struct target target;

static ssize_t by_sendmsg(int fd, char* data, size_t size) {
  return sendmsg(
      fd,
      &(struct msghdr){.msg_iov = &(struct iovec){data, size}, .msg_iovlen = 1},
      MSG_NOSIGNAL);
}

static ssize_t by_readv(int fd, char* data, size_t size) {
  return readv(fd, &(struct iovec){data, size}, 1);
}

static ssize_t by_epoll_and_read(int fd, char* data, size_t size) {
  CHECK(in_epoll_wait(target) == 1);
  return read(fd, data, size);
}

static ssize_t by_rearm_and_read(int fd, char* data, size_t size) {
  struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
  CHECK(epoll_ctl(target.epoll, EPOLL_CTL_MOD, fd, &event) == 0);
  return by_epoll_and_read(fd, data, size);
}

static ssize_t by_poll_and_read(int fd, char* data, size_t size) {
  CHECK(in_poll(target) == 1);
  return read(fd, data, size);
}

// Each getppid starts a window of ROUNDS messages. Runs until the tracer has
// seen enough.
static void run_windows(transfer* put, transfer* get) {
  struct loop loop = connect_to_self();
  target = target_of(loop);
  CHECK(accelerated_with(loop, put, get));
  // Making the connection allocated, which shows that the count works.
  CHECK(allocations() > mallocs);
  unsigned long before = allocations();
  for (int i = 0; i < BURSTS; i++) burst_with(loop, put, get);
  CHECK(allocations() == before);
  if (ptrace(PTRACE_TRACEME, 0, 0, 0) != 0) skip("ptrace is not allowed");
  CHECK(raise(SIGSTOP) == 0);
  while (getppid() > 0) {
    for (int i = 0; i < BURSTS; i++) burst_with(loop, put, get);
  }
}

// The first windows may still see a ring grow, so one good window is enough.
static void expect_at_most(long allowed, transfer* put, transfer* get) {
  pid_t child = fork();
  if (child == 0) run_windows(put, get);
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  if (!WIFSTOPPED(status)) exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
  CHECK(ptrace(PTRACE_SETOPTIONS, child, 0,
               PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) == 0);
  long calls = ROUNDS, fewest = ROUNDS;
  for (double limit = deadline(); fewest > allowed && now() < limit;) {
    struct __ptrace_syscall_info info;
    CHECK(ptrace(PTRACE_SYSCALL, child, 0, 0) == 0);
    CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) > 0);
    // Reading the clock is a system call only where the machine has no clock
    // that the vDSO can use.
    if (info.op != PTRACE_SYSCALL_INFO_ENTRY ||
        info.entry.nr == SYS_clock_gettime)
      continue;
    if (info.entry.nr != SYS_getppid) {
      calls++;
      continue;
    }
    if (calls < fewest) fewest = calls;
    calls = 0;
  }
  CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
  if (fewest > allowed)
    fprintf(stderr, "%ld or more system calls for %d messages\n", fewest,
            ROUNDS);
  CHECK(fewest <= allowed);
}

static void data_calls(void) {
  expect_at_most(0, by_write, by_read);
  expect_at_most(0, by_sendmsg, by_readv);
}

// A wait looks at the kernel's descriptors now and then.
static void wait_calls(void) {
  context = "epoll_wait";
  expect_at_most(ROUNDS / 2, by_write, by_epoll_and_read);
  context = "epoll_ctl";
  expect_at_most(ROUNDS / 2, by_write, by_rearm_and_read);
  context = "poll";
  expect_at_most(ROUNDS / 2, by_write, by_poll_and_read);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(data_calls), SCENARIO(wait_calls), {0}};
  return run_alone(scenarios, argc, argv);
}
