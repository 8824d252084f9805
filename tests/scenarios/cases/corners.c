// Legal but unusual ways to wait, fork and close.
#include <linux/close_range.h>
#include <setjmp.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "waits.h"

static struct loop loop;
static const struct wait* current;

static void* wait_for_ever(void* target) {
  for (;;) CHECK(current->call(*(struct target*)target) == 0);
  return NULL;
}

static void cancel_a_wait_that_never_sleeps(void) {
  loop = warm(connect_to_self());
  struct target target = target_of(loop);
  target.milliseconds = 0;
  FOR_EACH_WAIT(each) {
    if (!each->takes_timeout) continue;
    current = each;
    pthread_t thread = start_thread(wait_for_ever, &target);
    usleep(1000);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
  }
}

static volatile sig_atomic_t handled;
static void count(int number) { handled += number == SIGALRM; }

static void mask_without_timeout(void) {
  sigset_t alarm_only, none;
  sigemptyset(&none);
  sigemptyset(&alarm_only);
  sigaddset(&alarm_only, SIGALRM);
  CHECK(sigprocmask(SIG_BLOCK, &alarm_only, NULL) == 0);
  on_alarm(count, 0);
  struct target target = {.fd = warm(connect_to_self()).in, .mask = &none};
  CHECK(raise(SIGALRM) == 0);
  FAILS(in_ppoll(target), EINTR);
  CHECK(raise(SIGALRM) == 0);
  FAILS(in_pselect(target), EINTR);
  CHECK(handled == 2 && in_ppoll(target) == 0);
}

static void select_in_a_large_set(void) {
  enum { HIGH = 1500, LIMIT = 2048 };
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  if (limit.rlim_max < LIMIT) skip("needs 2048 descriptors");
  limit.rlim_cur = LIMIT;
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  warm(connect_to_self());
  int ends[2];
  CHECK(pipe(ends) == 0 && dup2(ends[0], HIGH) == HIGH);
  CHECK(write(ends[1], "!", 1) == 1);
  uint64_t set[LIMIT / 64] = {[HIGH / 64] = 1ULL << HIGH % 64};
  CHECK(select(LIMIT, (fd_set*)set, NULL, NULL, &(struct timeval){0}) == 1);
  CHECK(set[HIGH / 64] == 1ULL << HIGH % 64);
}

static sigjmp_buf escape;
static void jump(int number) { siglongjmp(escape, number); }

// A write that the library did not see would overtake the bytes in the ring.
static void check_syscall_is_seen(void) {
  char data[2];
  warm(loop);
  long long before = loopback_bytes();
  CHECK(syscall(SYS_write, loop.out, "a", 1) == 1);
  CHECK(write(loop.out, "b", 1) == 1);
  CHECK(recv(loop.in, data, 2, MSG_WAITALL) == 2 && !memcmp(data, "ab", 2));
  CHECK(!checking() || loopback_bytes() == before);
}

static void syscall_that_never_returns(void) {
  loop = warm(connect_to_self());
  on_alarm(jump, 0);
  if (!sigsetjmp(escape, true)) {
    ualarm(SOON_US, 0);
    syscall(SYS_read, loop.in, &(char){0}, 1);
  }
  check_syscall_is_seen();

  pid_t child = vfork();
  if (child == 0) {
    syscall(SYS_execve, "/bin/true", (char*[]){"true", NULL}, NULL);
    _exit(1);
  }
  join(child);
  check_syscall_is_seen();
}

static void unshare_by_close_range(void) {
  loop = warm(connect_to_self());
  int ends[2];
  CHECK(pipe(ends) == 0);
  CHECK(close_range(100, ~0U, CLOSE_RANGE_UNSHARE) == 0);
  CHECK(close(ends[1]) == 0);
  CHECK(in_poll((struct target){.fd = ends[0]}) == 1);
  warm(loop);
}

static void child_without_descriptors(void) {
  loop = warm(connect_to_echo());
  pid_t child = fork();
  if (child == 0) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0}) == 0);
    burst(loop);
    _exit(0);
  }
  join(child);
  burst(loop);
}

static void in_fork_handler(void) {
  if (loop.out == 0) return;
  CHECK(close(socket(AF_INET, SOCK_STREAM, 0)) == 0);
  CHECK(write(loop.out, "b", 1) == 1);
}

static void before_constructors(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "early_fork_handlers") == 0) {
    CHECK(pthread_atfork(in_fork_handler, in_fork_handler, NULL) == 0);
  }
}

__attribute__((section(".preinit_array"),
               used)) static void (*const hook)(int,
                                                char**) = before_constructors;

static void early_fork_handlers(void) {
  loop = warm(connect_to_self());
  CHECK(write(loop.out, "a", 1) == 1);
  pid_t child = fork();
  if (child == 0) _exit(0);
  CHECK(write(loop.out, "c", 1) == 1);
  char data[4];
  CHECK(recv(loop.in, data, 4, MSG_WAITALL) == 4 && !memcmp(data, "abbc", 4));
  join(child);
  warm(loop);
}

static void* hand_back_then_signal(void* reader) {
  usleep(SOON_US);
  hand_back();
  usleep(SOON_US);
  CHECK(pthread_kill(*(pthread_t*)reader, SIGALRM) == 0);
  return NULL;
}

static void signal_after_some_bytes(void) {
  loop = warm(connect_to_self());
  on_alarm(count, SA_RESTART);
  put_and_await(loop, "some", 4);
  pthread_t self = pthread_self();
  pthread_t other = start_thread(hand_back_then_signal, &self);
  char data[100];
  CHECK(recv(loop.in, data, sizeof data, MSG_WAITALL) == 4);
  CHECK(pthread_join(other, NULL) == 0);
}

enum { PIECES = 200 };

static void* hand_back_then_write(void* unused) {
  static const char rest[PIECES - 1];
  usleep(SOON_US);
  hand_back();
  CHECK(write(loop.out, rest, sizeof rest) == sizeof rest);
  return unused;
}

static void many_pieces_across_a_hand_back(void) {
  loop = warm(connect_to_self());
  put_and_await(loop, "!", 1);
  char data[PIECES];
  struct iovec pieces[PIECES];
  for (int i = 0; i < PIECES; i++) pieces[i] = (struct iovec){&data[i], 1};
  pthread_t other = start_thread(hand_back_then_write, NULL);
  struct msghdr message = {.msg_iov = pieces, .msg_iovlen = PIECES};
  CHECK(recvmsg(loop.in, &message, MSG_WAITALL) == PIECES);
  CHECK(pthread_join(other, NULL) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(cancel_a_wait_that_never_sleeps),
      SCENARIO(mask_without_timeout),
      SCENARIO(select_in_a_large_set),
      SCENARIO(syscall_that_never_returns),
      SCENARIO(unshare_by_close_range),
      SCENARIO(child_without_descriptors),
      SCENARIO(early_fork_handlers),
      SCENARIO(signal_after_some_bytes),
      SCENARIO(many_pieces_across_a_hand_back),
      {0}};
  return run_alone(scenarios, argc, argv);
}
