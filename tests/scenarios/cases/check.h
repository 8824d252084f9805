// What every C program of the suite is written with.
#pragma once

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

// These four, and the pattern, are also in harness.py.
enum { MESSAGE = 2048, BURST = 16, SERVER_ORIGIN = 30011, SKIPPED = 77 };
enum { SOON_US = 30000 };

#define CHECK(condition) \
  ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))
#define FAILS(call, code) CHECK((call) == -1 && errno == (code))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SCENARIO(function) {#function, function}

struct scenario {
  const char* name;
  void (*run)(void);
};

// Says in a failure which of several variants was being tried.
static const char* context = "";

__attribute__((noreturn)) static inline void fail(const char* condition,
                                                  const char* file, int line) {
  fprintf(stderr, "%s%s%s is false, errno %d (%s:%d)\n", context,
          *context ? ": " : "", condition, errno, basename(file), line);
  _exit(1);
}

static inline char pattern_at(uint64_t position) {
  return (char)((position % 251) ^ (position / 251 % 241));
}

static inline void join(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static inline void on_alarm(void (*handler)(int), int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  CHECK(sigaction(SIGALRM, &action, NULL) == 0);
}

static inline void alarm_every(long microseconds) {
  struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

// The list ends with an empty entry.
static inline const struct scenario* find_scenario(
    const struct scenario* scenario, const char* name) {
  while (scenario->name && strcmp(scenario->name, name) != 0) scenario++;
  CHECK(scenario->name);
  return scenario;
}
