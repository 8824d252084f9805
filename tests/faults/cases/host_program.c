// Programs that rely on promises of libc and the kernel while they use sockets.
#include <stdatomic.h>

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

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(lowest_descriptor), SCENARIO(queued_signals), {0}};
  return run_alone(scenarios, argc, argv);
}
