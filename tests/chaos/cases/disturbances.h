// What happens to the server and the clients while they work.
#pragma once

#include <spawn.h>
#include <stdatomic.h>

#include "pair.h"

enum disturbance {
  SIGNALS = 1,
  CHILDREN = 2,
  STOPS = 4,
  RARE_CALLS = 8,
  PAUSES = 16,
  TINY_BUFFERS = 32,
  SET_USER = 64,
  SHORT_CONNECTIONS = 128,
};

// The ones of this round.
static unsigned disturbances;

static _Thread_local uint64_t random_state;

static inline void seed_thread(uint64_t seed) {
  random_state = (seed + 1) * 0x9e3779b97f4a7c15 | 1;
}

static inline uint64_t below(uint64_t limit) {
  random_state = random_state * 6364136223846793005 + 1442695040888963407;
  return (random_state >> 24) % limit;
}

// From 1 to 2^bits, with every order of magnitude about as likely.
static inline size_t some_size(int bits) {
  return 1 + below(1ULL << below(bits + 1));
}

static inline bool happens(enum disturbance kind, int once_in) {
  return (disturbances & kind) && below(once_in) == 0;
}

// Sleeps in spite of signals. A relative sleep would never end under them.
static inline void nap(long milliseconds) {
  double end = now() + milliseconds / 1e3;
  struct timespec until = {end, (end - (time_t)end) * 1e9};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) {
  }
}

static inline int reap(pid_t child) {
  int status;
  while (waitpid(child, &status, 0) < 0) CHECK(errno == EINTR);
  return status;
}

static inline void set_option(int fd, int level, int name, int value) {
  CHECK(setsockopt(fd, level, name, &value, sizeof value) == 0);
}

static inline void perhaps_shrink_buffers(int fd) {
  if (happens(TINY_BUFFERS, 2))
    set_option(fd, SOL_SOCKET, SO_SNDBUF, some_size(17));
  if (happens(TINY_BUFFERS, 4))
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, some_size(17));
}

// Called after each transfer.
static inline void perhaps_disturb(int fd) {
  if (happens(PAUSES, 4000)) nap(80 + below(150));
  if (happens(RARE_CALLS, 500)) set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
  if (happens(RARE_CALLS, 2000))
    CHECK(close(fcntl(fd, F_DUPFD_CLOEXEC, 0)) == 0);
  if (below(2000) == 0) perhaps_shrink_buffers(fd);
}

static inline pid_t start_by_vfork(char** command) {
  pid_t child = vfork();
  if (child == 0) {
    execv(command[0], command);
    _exit(1);
  }
  return child;
}

static inline void run_child(void) {
  char* command[] = {"/bin/true", NULL};
  pid_t child;
  switch (below(5)) {
    case 0:
      if ((child = fork()) == 0) _exit(0);
      break;
    case 1:
      child = start_by_vfork(command);
      break;
    case 2:
      CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
      break;
    case 3:
      CHECK(system("true") == 0);
      return;
    default:
      if ((child = fork()) == 0) {
        closefrom(3);
        execv(command[0], command);
        _exit(1);
      }
  }
  CHECK(child > 0 && reap(child) == 0);
}

static inline void* make_noise(void* seed) {
  seed_thread((uintptr_t)seed);
  for (;;) {
    nap(below(10) * setting("SCENARIO_SLOWDOWN"));
    if (happens(SET_USER, 10)) CHECK(seteuid(geteuid()) == 0);
    if (disturbances & CHILDREN) run_child();
  }
  return NULL;
}

static inline void ignore(int number) { (void)number; }

// Each new thread draws from a sequence of its own.
static inline void* next_seed(void) { return (void*)below(1ULL << 32); }

// Starts the disturbances that concern a whole process.
static inline void disturb_process(void) {
  if (disturbances & SIGNALS) {
    long period = 500L * setting("SCENARIO_SLOWDOWN");
    struct sigaction restarting = {.sa_handler = ignore,
                                   .sa_flags = SA_RESTART};
    struct itimerval timer = {{0, period}, {0, period}};
    CHECK(sigaction(SIGPROF, &restarting, NULL) == 0);
    CHECK(setitimer(ITIMER_PROF, &timer, NULL) == 0);
    on_alarm(ignore, 0);
    alarm_every(period * 7 / 5);
  }
  if (disturbances & (CHILDREN | SET_USER))
    start_thread(make_noise, next_seed());
}
