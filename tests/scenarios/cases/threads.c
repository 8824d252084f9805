// Calls that are interrupted by a signal or cancelled.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "peer.h"

static volatile sig_atomic_t alarms;

static void count_alarm(int number) {
  (void)number;
  alarms++;
}

static void interrupted(void) {
  char byte;
  struct epoll_event event = {.events = EPOLLIN};
  struct pollfd readable = {.fd = conn, .events = POLLIN};
  int epoll = epoll_create1(0);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, conn, &event) == 0);
  on_alarm(count_alarm, 0);
  alarm_every(SOON_US);
  CHECK(read(conn, &byte, 1) == -1 && errno == EINTR);
  on_alarm(count_alarm, SA_RESTART);
  CHECK(poll(&readable, 1, -1) == -1 && errno == EINTR);
  CHECK(epoll_wait(epoll, &event, 1, -1) == -1 && errno == EINTR);
  alarm_every(0);

  // A pending signal is delivered as soon as ppoll's mask lets it through.
  sigset_t blocked, before;
  sigfillset(&blocked);
  CHECK(sigprocmask(SIG_BLOCK, &blocked, &before) == 0 && raise(SIGALRM) == 0);
  alarms = 0;
  CHECK(ppoll(&readable, 1, NULL, &before) == -1 && errno == EINTR &&
        alarms == 1);
  CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
  report();
}

static void report_third_alarm(int number) {
  count_alarm(number);
  if (alarms == 3) report();
}

static void restarted(void) {
  on_alarm(report_third_alarm, SA_RESTART);
  alarm_every(SOON_US / 3);
  expect(100);
  alarm_every(0);
}

enum { MARKS = 200 };

static void write_mark(int number) {
  if (alarms == MARKS) return;
  count_alarm(number);
  CHECK(write(conn, "\xff", 1) == 1);
}

// Sends runs of the bytes 0 to 127 with marks from the handler among them.
static void write_in_handler(void) {
  char run[128];
  for (size_t i = 0; i < sizeof run; i++) run[i] = (char)i;
  on_alarm(write_mark, SA_RESTART);
  alarm_every(200);
  while (alarms < MARKS) {
    for (size_t done = 0; done < sizeof run;) {
      ssize_t count = write(conn, run + done, sizeof run - done);
      CHECK(count > 0);
      done += count;
    }
  }
  alarm_every(0);
  CHECK(shutdown(conn, SHUT_WR) == 0);
}

static void* read_forever(void* unused) {
  expect(1);
  return unused;
}

static void cancelled(void) {
  pthread_t reader;
  void* result;
  CHECK(pthread_create(&reader, NULL, read_forever, NULL) == 0);
  usleep(SOON_US);
  CHECK(pthread_cancel(reader) == 0);
  CHECK(pthread_join(reader, &result) == 0 && result == PTHREAD_CANCELED);
  report();
  await_cue();
  CHECK(close(conn) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(interrupted),
                                              SCENARIO(restarted),
                                              SCENARIO(write_in_handler),
                                              SCENARIO(cancelled),
                                              {0}};
  return run_scenario(scenarios, argc, argv);
}
