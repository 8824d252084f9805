// Signal handlers, and what they do to a call that waits.
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "waits.h"

static volatile sig_atomic_t alarms;

static void count_alarm(int number) {
  (void)number;
  alarms++;
}

static sigset_t only(int number) {
  sigset_t set;
  CHECK(sigemptyset(&set) == 0 && sigaddset(&set, number) == 0);
  return set;
}

// The library reads the clock on its way into a wait, the last time just before
// it sleeps. That lets a signal come at an exact point, which a timer cannot.
static _Thread_local int readings_until_signal;
static _Thread_local bool signal_was_raised;

int clock_gettime(clockid_t clock, struct timespec* time) {
  static int (*real)(clockid_t, struct timespec*);
  if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
  if (readings_until_signal > 0 && --readings_until_signal == 0) {
    alarm_every(0);  // So that nothing else ends the wait.
    signal_was_raised = true;
    raise(SIGUSR1);
  }
  return real(clock, time);
}

// False if the wait fell asleep before that reading; the alarm then ends it.
static bool interrupt_at(int reading, const struct wait* wait,
                         struct target target) {
  double limit = deadline();
  signal_was_raised = false;
  alarm_every(SOON_US);
  readings_until_signal = reading;
  FAILS(wait->call(target), EINTR);
  readings_until_signal = 0;
  alarm_every(0);
  CHECK(now() < limit);
  return signal_was_raised;
}

static void early_signal(void) {
  enum { MOST_READINGS = 20 };
  struct loop loop = warm(connect_to_echo());
  struct target target = target_of(loop);
  // Past the deadline, so that a lost signal shows as a late return.
  target.milliseconds = 6000 * setting("SCENARIO_SLOWDOWN");
  // Without a timeout, recv would have no use for the clock.
  struct timeval timeout = {.tv_sec = target.milliseconds / 1000};
  CHECK(setsockopt(loop.in, SOL_SOCKET, SO_RCVTIMEO, &timeout,
                   sizeof timeout) == 0);
  on_alarm(count_alarm, 0);
  CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_alarm},
                  NULL) == 0);
  int raised = 0;
  FOR_EACH_WAIT(each) {
    // The first reading only fixes the deadline, or the first few in select. So
    // early a signal counts as one before the call, which is lost on TCP too.
    int first = each->call == in_select ? 4 : each->call == in_pselect ? 3 : 2;
    // The filter of echoes fixes a deadline too.
    first += getenv("SMCSOCK_SHARED_DIR") != NULL;
    for (int reading = first; reading <= MOST_READINGS; reading++) {
      burst(loop);  // Teaches the wait that spinning pays.
      if (!interrupt_at(reading, each, target)) break;
      raised++;
    }
  }
  CHECK(raised > 0 && accelerated(loop));
}

static void masked_waits(void) {
  struct loop loop = warm(connect_to_echo());
  struct target target = target_of(loop);
  sigset_t alarm = only(SIGALRM), other = only(SIGUSR1), after;
  on_alarm(count_alarm, SA_RESTART);
  FOR_EACH_WAIT(each) {
    if (!each->takes_mask) continue;
    // The mask lets a signal in, whenever it comes, and is then taken off
    // again.
    CHECK(sigprocmask(SIG_SETMASK, &alarm, NULL) == 0);
    target.mask = &other;
    target.milliseconds = 60000;
    for (long delay = 1; delay < 1000; delay *= 2) {
      burst(loop);
      alarms = 0;
      CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0, delay}},
                      NULL) == 0);
      FAILS(each->call(target), EINTR);
      CHECK(alarms == 1 && sigprocmask(SIG_BLOCK, NULL, &after) == 0);
      CHECK(sigismember(&after, SIGALRM) && !sigismember(&after, SIGUSR1));
    }
    // The mask keeps a signal out until the wait is over.
    CHECK(sigprocmask(SIG_SETMASK, &other, NULL) == 0);
    target.mask = &alarm;
    target.milliseconds = 20;
    alarms = 0;
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0, 5000}}, NULL) ==
          0);
    CHECK(each->call(target) == 0 && alarms == 1);
  }
  CHECK(accelerated(loop));
}

static sigjmp_buf escape;

static void jump_out(int number) {
  alarm_every(0);
  siglongjmp(escape, number);
}

static void* check_acceleration(void* loop) {
  CHECK(accelerated(*(struct loop*)loop));
  return NULL;
}

static void jump_out_of(const struct wait* wait, struct target target) {
  if (sigsetjmp(escape, true)) return;
  alarm_every(SOON_US / 3);
  wait->call(target);
  CHECK(!"the wait returned");
}

// Overwrites what the abandoned call left on the stack.
__attribute__((noinline)) static void scribble_on_stack(void) {
  char junk[64 * 1024];
  memset(junk, 0xa5, sizeof junk);
  __asm__ volatile("" : : "r"(junk) : "memory");
}

static void jump_out_of_waits(void) {
  on_alarm(jump_out, 0);
  FOR_EACH_WAIT(each) {
    struct loop loop = warm(connect_to_self());
    struct target target = target_of(loop);
    jump_out_of(each, target);
    scribble_on_stack();
    CHECK(pthread_join(start_thread(check_acceleration, &loop), NULL) == 0);
    CHECK(write(loop.out, "!", 1) == 1 && each->call(target) == 1);
    CHECK(read(loop.in, &(char){0}, 1) == 1 && accelerated(loop));
    jump_out_of(each, target);
    scribble_on_stack();
    CHECK(close(loop.in) == 0 && read(loop.out, &(char){0}, 1) == 0);
  }
}

// The old way to time a read out, on a connection that has yet to be upgraded.
static void jump_out_before_upgrade(void) {
  on_alarm(jump_out, 0);
  FOR_EACH_WAIT(each) {
    struct loop loop = connect_to_echo();
    jump_out_of(each, target_of(loop));
    scribble_on_stack();
    CHECK(accelerated(loop));
  }
}

static void check_details(int number, siginfo_t* info, void* machine) {
  sigset_t mask;
  stack_t stack;
  CHECK(number == SIGALRM && info->si_signo == SIGALRM && machine);
  CHECK(info->si_code == SI_TIMER && info->si_value.sival_int == 42);
  CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 &&
        sigismember(&mask, SIGUSR1));
  CHECK(!sigismember(&mask, SIGUSR2));
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
  alarms++;
}

static void actions(void) {
  enum {
    FLAGS = SA_SIGINFO | SA_RESETHAND | SA_ONSTACK,
    KNOWN = FLAGS | SA_RESTART | SA_NODEFER
  };
  static char stack[256 * 1024];
  struct sigaction old;
  CHECK(signal(SIGALRM, count_alarm) == SIG_DFL);
  struct loop loop = warm(connect_to_echo());
  struct sigaction action = {.sa_sigaction = check_details,
                             .sa_mask = only(SIGUSR1),
                             .sa_flags = FLAGS};
  CHECK(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
  CHECK(sigaction(SIGALRM, &action, &old) == 0);
  CHECK(old.sa_handler == count_alarm && (old.sa_flags & KNOWN) == SA_RESTART);
  // A library that saves an action and puts it back, in one structure.
  old = (struct sigaction){.sa_handler = SIG_IGN};
  struct sigaction* volatile same = &old;
  CHECK(sigaction(SIGALRM, &old, same) == 0);
  CHECK(old.sa_sigaction == check_details && (old.sa_flags & KNOWN) == FLAGS);
  CHECK(sigismember(&old.sa_mask, SIGUSR1) &&
        !sigismember(&old.sa_mask, SIGUSR2));
  CHECK(sigaction(SIGALRM, &old, NULL) == 0);

  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                           .sigev_signo = SIGALRM,
                           .sigev_value.sival_int = 42};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){{0}, {0, 200000000}},
                      NULL) == 0);
  FAILS(read(loop.in, &(char){0}, 1), EINTR);
  CHECK(alarms == 1 && sigaction(SIGALRM, NULL, &old) == 0 &&
        old.sa_handler == SIG_DFL);

  FAILS(sigaction(SIGKILL, &action, NULL), EINVAL);
  FAILS(sigaction(0, &action, NULL), EINVAL);
  FAILS(sigaction(NSIG, &action, NULL), EINVAL);
  CHECK(sigaction(SIGKILL, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
  CHECK(signal(SIGRTMAX, count_alarm) == SIG_DFL && raise(SIGRTMAX) == 0 &&
        alarms == 2);
  CHECK(sysv_signal(SIGRTMAX, SIG_IGN) == count_alarm &&
        signal(SIGRTMAX, SIG_DFL) == SIG_IGN);

  // A vfork child has handlers of its own, though it shares the memory.
  on_alarm(count_alarm, 0);
  pid_t child = vfork();
  if (child == 0) {
    on_alarm(jump_out, 0);
    _exit(0);
  }
  join(child);
  CHECK(raise(SIGALRM) == 0 && alarms == 3);
  CHECK(accelerated(loop));
}

static struct loop shared_loop;

static void write_on_third_alarm(int number) {
  count_alarm(number);
  if (alarms == 3) CHECK(write(shared_loop.out, "!", 1) == 1);
}

static void restart_rules(void) {
  struct loop loop = shared_loop = warm(connect_to_echo());
  char byte;
  CHECK(signal(SIGALRM, write_on_third_alarm) != SIG_ERR);
  alarm_every(SOON_US / 3);
  CHECK(read(loop.in, &byte, 1) == 1 && alarms >= 3);

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  CHECK(siginterrupt(SIGALRM, 1) == 0);
  FAILS(read(loop.in, &byte, 1), EINTR);

  // With a timeout, a read is not restarted.
  on_alarm(count_alarm, SA_RESTART);
  struct timeval timeout = {60, 0};
  CHECK(setsockopt(loop.in, SOL_SOCKET, SO_RCVTIMEO, &timeout,
                   sizeof timeout) == 0);
  FAILS(read(loop.in, &byte, 1), EINTR);

  // An ignored signal interrupts nothing.
  on_alarm(SIG_IGN, 0);
  CHECK(poll(&(struct pollfd){.fd = loop.in, .events = POLLIN}, 1, 50) == 0);
  alarm_every(0);
  CHECK(accelerated(loop));
}

static void partial_transfers(void) {
  static char data[64 << 20];
  struct loop loop = warm(connect_to_self());
  put_and_await(loop, "part", 4);
  on_alarm(count_alarm, SA_RESTART);
  alarm_every(SOON_US);
  CHECK(recv(loop.in, data, 100, MSG_WAITALL) == 4);
  ssize_t taken = write(loop.out, data, sizeof data);
  CHECK(taken > 0 && taken < (ssize_t)sizeof data);
  alarm_every(0);
  CHECK(close(loop.out) == 0 &&
        recv(loop.in, data, sizeof data, MSG_WAITALL) == taken);
}

static void blocked_signals_stay_pending(void) {
  struct loop loop = warm(connect_to_echo());
  sigset_t all;
  CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
  int fd = signalfd(-1, &all, 0);
  const int numbers[] = {SIGTERM, SIGUSR1, SIGPIPE, SIGURG, SIGRTMIN, SIGRTMAX};
  for (size_t i = 0; i < COUNT(numbers); i++) {
    struct signalfd_siginfo info;
    CHECK(kill(getpid(), numbers[i]) == 0 && accelerated(loop));
    CHECK(read(fd, &info, sizeof info) == sizeof info &&
          (int)info.ssi_signo == numbers[i]);
  }
}

static void use_other_connection(int number) {
  int saved = errno;
  char byte = (char)alarms, echo;
  CHECK(write(shared_loop.out, &byte, 1) == 1);
  CHECK(poll(&(struct pollfd){.fd = shared_loop.in, .events = POLLIN}, 1, -1) ==
        1);
  CHECK(read(shared_loop.in, &echo, 1) == 1 && echo == byte);
  CHECK(close(dup(shared_loop.in)) == 0);
  count_alarm(number);
  // One at a time, so that a slow handler leaves the program time to run.
  if (alarms < 1000)
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0, 50}}, NULL) == 0);
  errno = saved;
}

// Both connections are on one link, so the handler needs whatever the
// interrupted call was using.
static void handler_uses_sockets(void) {
  struct loop loop = warm(connect_to_self());
  shared_loop = warm(connect_to_self());
  on_alarm(use_other_connection, SA_RESTART);
  CHECK(raise(SIGALRM) == 0);
  while (alarms < 1000) {
    burst(loop);
    struct loop brief = connect_to_self();
    burst(brief);
    CHECK(close(brief.out) == 0 && close(brief.in) == 0);
  }
  CHECK(accelerated(loop) && accelerated(shared_loop));
}

static void close_reading_end(int number) {
  (void)number;
  CHECK(close(shared_loop.in) == 0);
}

static void handler_closes_socket(void) {
  shared_loop = warm(connect_to_self());
  on_alarm(close_reading_end, SA_RESTART | SA_RESETHAND);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0, SOON_US}}, NULL) ==
        0);
  FAILS(read(shared_loop.in, &(char){0}, 1), EBADF);
  CHECK(read(shared_loop.out, &(char){0}, 1) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(early_signal),
      SCENARIO(masked_waits),
      SCENARIO(jump_out_of_waits),
      SCENARIO(jump_out_before_upgrade),
      SCENARIO(actions),
      SCENARIO(restart_rules),
      SCENARIO(partial_transfers),
      SCENARIO(blocked_signals_stay_pending),
      SCENARIO(handler_uses_sockets),
      SCENARIO(handler_closes_socket),
      {0}};
  // Timers must be exact to reach the first microseconds of a wait.
  CHECK(prctl(PR_SET_TIMERSLACK, 1) == 0);
  return run_alone(scenarios, argc, argv);
}
