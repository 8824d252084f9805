// For C programs that make their own connections. One built on this header is
// run as `PROGRAM SCENARIO`.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <time.h>

#include "check.h"

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline int setting(const char* name) {
  const char* text = getenv(name);
  return text ? atoi(text) : 0;
}

static inline bool checking(void) {
  return setting("SCENARIO_CHECK_ACCELERATION");
}

// When to give up on something that must happen.
static inline double deadline(void) {
  return now() + 5 * setting("SCENARIO_SLOWDOWN");
}

static inline void skip(const char* reason) {
  dprintf(STDOUT_FILENO, "note: %s\n", reason);
  _exit(SKIPPED);
}

static inline int without_delay(int fd) {
  CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
  return fd;
}

static inline int listen_on(struct sockaddr_in* address) {
  *address = (struct sockaddr_in){.sin_family = AF_INET,
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int listener = without_delay(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  CHECK(bind(listener, address, sizeof *address) == 0 &&
        listen(listener, 16) == 0);
  CHECK(getsockname(listener, address, &(socklen_t){sizeof *address}) == 0);
  return listener;
}

static inline int dial(const struct sockaddr_in* address) {
  int fd = without_delay(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  CHECK(connect(fd, address, sizeof *address) == 0);
  return fd;
}

static inline int accept_once(int listener) {
  int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  CHECK(fd >= 0 && close(listener) == 0);
  return fd;
}

// What is written to `out` can be read from `in`: the two ends of one
// connection, or the same end of a connection to an echoing process.
struct loop {
  int out, in;
};

static inline struct loop connect_to_self(void) {
  struct sockaddr_in address;
  int listener = listen_on(&address);
  int client = dial(&address);
  return (struct loop){client, accept_once(listener)};
}

static inline struct loop start_echo(pid_t* process) {
  struct sockaddr_in address;
  int listener = listen_on(&address);
  if ((*process = fork()) == 0) {
    closefrom(3);
    int fd = dial(&address);
    char data[MESSAGE];
    for (ssize_t count; (count = read(fd, data, sizeof data)) > 0;) {
      if (send(fd, data, count, MSG_NOSIGNAL) != count) break;
    }
    _exit(0);
  }
  int fd = accept_once(listener);
  return (struct loop){fd, fd};
}

static inline struct loop connect_to_echo(void) {
  return start_echo(&(pid_t){0});
}

typedef ssize_t transfer(int fd, char* data, size_t size);

static inline ssize_t by_write(int fd, char* data, size_t size) {
  return write(fd, data, size);
}
static inline ssize_t by_read(int fd, char* data, size_t size) {
  return read(fd, data, size);
}

// Sends BURST messages around the loop, one at a time, and checks them.
static inline void burst_with(struct loop loop, transfer* put, transfer* get) {
  static _Thread_local uint64_t position;
  char out[MESSAGE], in[MESSAGE];
  for (int round = 0; round < BURST; round++) {
    for (size_t i = 0; i < MESSAGE; i++) out[i] = pattern_at(position++);
    CHECK(put(loop.out, out, MESSAGE) == MESSAGE);
    for (ssize_t done = 0, count; done < MESSAGE; done += count) {
      CHECK((count = get(loop.in, in + done, MESSAGE - done)) > 0);
    }
    CHECK(memcmp(in, out, MESSAGE) == 0);
  }
}

static inline void burst(struct loop loop) {
  burst_with(loop, by_write, by_read);
}

static inline long long loopback_bytes(void) {
  char table[4096] = {0};
  int fd = open("/proc/thread-self/net/dev", O_RDONLY | O_CLOEXEC);
  CHECK(read(fd, table, sizeof table - 1) > 0 && close(fd) == 0);
  const char* row = strstr(table, " lo:");
  CHECK(row);
  return strtoll(row + strlen(" lo:"), NULL, 10);
}

// Repeats bursts until one does not show on lo; once, if that is not checked.
static inline bool accelerated_with(struct loop loop, transfer* put,
                                    transfer* get) {
  for (double limit = deadline(); now() < limit; usleep(2000)) {
    long long before = loopback_bytes();
    burst_with(loop, put, get);
    if (loopback_bytes() - before < MESSAGE || !checking()) return true;
  }
  return false;
}

static inline bool accelerated(struct loop loop) {
  return accelerated_with(loop, by_write, by_read);
}

static inline struct loop warm(struct loop loop) {
  CHECK(accelerated(loop));
  return loop;
}

// Returns once exactly `size` bytes wait in the loop, which must have been
// empty.
static inline void put_and_await(struct loop loop, const char* data, int size) {
  CHECK(write(loop.out, data, size) == size);
  int unread = 0;
  for (double limit = deadline(); ioctl(loop.in, FIONREAD, &unread) == 0 &&
                                  unread < size && now() < limit;)
    usleep(100);
  CHECK(unread == size);
}

// Has the library, if it is here, put every connection back on TCP for now.
static inline void hand_back(void) {
  int (*fault)(const char*) = dlsym(RTLD_DEFAULT, "smcsock_fault");
  CHECK(!fault || fault("hand-back") == 0);
}

static inline int watch(int fd, uint32_t events, uint64_t data) {
  int epoll = epoll_create1(EPOLL_CLOEXEC);
  CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){events, {.u64 = data}}) == 0);
  return epoll;
}

static inline pthread_t start_thread(void* (*function)(void*), void* argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, argument) == 0);
  return thread;
}

static inline int run_alone(const struct scenario* scenarios, int argc,
                            char** argv) {
  CHECK(argc == 2);
  find_scenario(scenarios, argv[1])->run();
  return 0;
}
