// Programs that rely on promises of libc and the kernel while they use sockets.
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "pair.h"

// An upgrade from start to end, with `between` called between round trips.
static void upgrade_anew(void (*between)(void)) {
  struct loop loop = connect_to_echo();
  char data[MESSAGE] = {0};
  for (int round = 0; round < 100; round++) {
    CHECK(write(loop.out, data, MESSAGE) == MESSAGE);
    between();
    CHECK(recv(loop.in, data, MESSAGE, MSG_WAITALL) == MESSAGE);
  }
  warm(loop);
  CHECK(close(loop.in) == 0 && wait(NULL) > 0);
}

// Yielding lets any other thread run while the number is free.
static void reopen_by_close(void) {
  CHECK(close(STDOUT_FILENO) == 0);
  sched_yield();
  CHECK(open("/dev/null", O_WRONLY) == STDOUT_FILENO);
}

static void reopen_by_fclose(void) {
  static FILE* stream;
  CHECK(fclose(stream ? stream : stdin) == 0);
  sched_yield();
  CHECK((stream = fopen("/dev/null", "r")) && fileno(stream) == STDIN_FILENO);
}

static void lowest_descriptor(void) {
  for (int client = 0; client < 100; client++) {
    upgrade_anew(client % 2 ? reopen_by_close : reopen_by_fclose);
  }
}

enum { QUEUED_SIGNALS = 2000, SIGNALS_AT_ONCE = 8 };
static atomic_int signals_seen;
static pthread_t main_thread;

static void expect_next_value(int number, siginfo_t* info, void* unused) {
  (void)unused;
  CHECK(info->si_signo == number && info->si_errno == 0);
  CHECK(info->si_value.sival_int == signals_seen++);
}

static void* queue_signals(void* unused) {
  for (int sent = 0; sent < QUEUED_SIGNALS;) {
    for (int i = 0; i < SIGNALS_AT_ONCE; i++) {
      CHECK(pthread_sigqueue(main_thread, SIGRTMIN, (union sigval){sent++}) ==
            0);
    }
    while (signals_seen < sent) usleep(100);
  }
  return unused;
}

static void queued_signals(void) {
  struct loop loop = warm(connect_to_echo());
  struct sigaction action = {.sa_sigaction = expect_next_value,
                             .sa_flags = SA_SIGINFO | SA_RESTART};
  CHECK(sigaction(SIGRTMIN, &action, NULL) == 0);
  main_thread = pthread_self();
  pthread_t sender = start_thread(queue_signals, NULL);
  while (signals_seen < QUEUED_SIGNALS) burst(loop);
  CHECK(pthread_join(sender, NULL) == 0);
  CHECK(accelerated(loop) && signals_seen == QUEUED_SIGNALS);
}

static struct loop shared_loop;
static sem_t progress, flush_may_end, world_may_start;
static atomic_bool fork_returned;

static void await_progress(void) {
  while (sem_wait(&progress) != 0) CHECK(errno == EINTR);
}

static ssize_t write_when_allowed(void* unused, const char* data, size_t size) {
  (void)unused, (void)data;
  CHECK(sem_post(&progress) == 0 && sem_wait(&flush_may_end) == 0);
  return (ssize_t)size;
}

// Holds the lock on libc's list of streams. fork waits for that just as it does
// for malloc's, which a stopped thread would hold only by chance.
static void* hold_libc_lock(void* unused) {
  FILE* stream = fopencookie(
      NULL, "w", (cookie_io_functions_t){.write = write_when_allowed});
  CHECK(stream && fputc('!', stream) != EOF && fflush(NULL) == 0);
  return unused;
}

static void* fork_once(void* unused) {
  CHECK(sem_post(&progress) == 0);
  pid_t child = fork();
  if (child == 0) _exit(0);
  fork_returned = true;
  join(child);
  return unused;
}

static void stop_for_collector(int number) {
  (void)number;
  CHECK(write(shared_loop.out, "2", 1) == 1);
  CHECK(sem_post(&progress) == 0 && sem_wait(&world_may_start) == 0);
}

static void collector_during_fork(void) {
  shared_loop = warm(connect_to_echo());
  CHECK(sem_init(&progress, 0, 0) == 0 && sem_init(&flush_may_end, 0, 0) == 0 &&
        sem_init(&world_may_start, 0, 0) == 0);
  CHECK(signal(SIGUSR1, stop_for_collector) != SIG_ERR);
  CHECK(write(shared_loop.out, "1", 1) == 1);
  pthread_t holder = start_thread(hold_libc_lock, NULL);
  await_progress();
  pthread_t forker = start_thread(fork_once, NULL);
  await_progress();
  usleep(SOON_US);

  CHECK(pthread_kill(forker, SIGUSR1) == 0);
  await_progress();
  // The collector's own calls do not wait for the stopped thread.
  CHECK(close(socket(AF_INET, SOCK_STREAM, 0)) == 0);
  CHECK(write(shared_loop.out, "3", 1) == 1 && !fork_returned);
  CHECK(sem_post(&world_may_start) == 0 && sem_post(&flush_may_end) == 0);

  CHECK(pthread_join(holder, NULL) == 0 && pthread_join(forker, NULL) == 0);
  char echo[4] = {0};
  CHECK(recv(shared_loop.in, echo, 3, MSG_WAITALL) == 3);
  CHECK(strcmp(echo, "123") == 0 && accelerated(shared_loop));
}

static long locked_kib(void) {
  char text[4096] = {0};
  int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
  const char* row = strstr(text, "VmLck:");
  CHECK(row);
  return atol(row + strlen("VmLck:"));
}

static void lock_all(int flags) {
  if (mlockall(flags) != 0) skip("RLIMIT_MEMLOCK is too small for mlockall");
}

static void locked_future(void) {
  lock_all(MCL_FUTURE);
  long before = locked_kib();
  for (int i = 0; i < 4; i++) warm(connect_to_echo());
  // The top of a thread's stack, and what malloc gives the thread.
  CHECK(locked_kib() - before < 256);
}

static void locked_current(void) {
  lock_all(MCL_CURRENT);
  long before = locked_kib();
  CHECK(munlockall() == 0);
  struct loop loops[4];
  for (size_t i = 0; i < COUNT(loops); i++) loops[i] = warm(connect_to_echo());
  lock_all(MCL_CURRENT);
  for (size_t i = 0; i < COUNT(loops); i++) warm(loops[i]);
  // The library's heap and counters remain, but no ring.
  CHECK(locked_kib() - before < 2048);
}

// The limit counts all of a user's tasks, so this takes a user who has none.
static void limit_tasks(rlim_t limit) {
  if (setuid(1000000 + getpid()) != 0)
    skip("needs root, to become an unused user");
  CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){limit, limit}) == 0);
}

static void talk_on_tcp(struct loop loop) {
  long long before = loopback_bytes();
  for (int i = 0; i < 8; i++) {
    burst(loop);
    usleep(1000);
  }
  CHECK(loopback_bytes() - before > 8 * BURST * MESSAGE);
}

static void small_task_limit(void) {
  enum { WORKERS = 20 };
  limit_tasks(1 + WORKERS);
  for (int i = 0; i < WORKERS; i++) talk_on_tcp(connect_to_echo());
}

static void* sleep_forever(void* unused) {
  for (;;) pause();
  return unused;
}

static void half_used_task_limit(void) {
  enum { LIMIT = 300 };
  limit_tasks(LIMIT);
  pid_t child = fork();
  if (child == 0) _exit(!accelerated(connect_to_self()));
  join(child);
  for (int i = 0; i < LIMIT / 2; i++) start_thread(sleep_forever, NULL);
  talk_on_tcp(connect_to_self());
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(lowest_descriptor),     SCENARIO(queued_signals),
      SCENARIO(collector_during_fork), SCENARIO(locked_future),
      SCENARIO(locked_current),        SCENARIO(small_task_limit),
      SCENARIO(half_used_task_limit),  {0}};
  return run_alone(scenarios, argc, argv);
}
