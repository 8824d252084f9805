// The C end of a case. A program built on this header is run as `PROGRAM
// SCENARIO PORT`: it connects, answers the warm-up, and runs the named scenario
// when the case gives its cue.
#pragma once

#include "check.h"

enum { CONTROL = STDIN_FILENO, MAX_TRANSFER = 65536 };

static int conn;
static uint64_t sent = 0, received = SERVER_ORIGIN;

// The next bytes to send, for a caller that sends all of them itself. Valid
// until the next call.
static inline char* take(size_t size) {
  static char data[MAX_TRANSFER];
  CHECK(size <= sizeof data);
  for (size_t i = 0; i < size; i++) data[i] = pattern_at(sent++);
  return data;
}

// Verifies bytes that the caller received itself.
static inline void check(const char* data, ssize_t size) {
  CHECK(size > 0);
  for (ssize_t i = 0; i < size; i++) CHECK(data[i] == pattern_at(received++));
}

static inline void send_pattern(size_t size) {
  CHECK(write(conn, take(size), size) == (ssize_t)size);
}

static inline void expect(size_t size) {
  char data[MESSAGE];
  while (size > 0) {
    ssize_t count = read(conn, data, size < sizeof data ? size : sizeof data);
    check(data, count);
    size -= count;
  }
}

// Lets Helper.finish() return.
static inline void report(void) { CHECK(write(CONTROL, ".", 1) == 1); }

// Answers bursts until Helper.cue() (true) or the end of the case (false).
static inline bool await_cue(void) {
  char command;
  while (read(CONTROL, &command, 1) == 1) {
    if (command == 'c') return true;
    for (int i = 0; i < BURST; i++) {
      expect(MESSAGE);
      send_pattern(MESSAGE);
    }
    report();
  }
  return false;
}

// The process outlives its scenario, until the case ends.
static inline int run_scenario(const struct scenario* scenario, int argc,
                               char** argv) {
  CHECK(argc == 3);
  scenario = find_scenario(scenario, argv[1]);
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons(atoi(argv[2])),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  conn = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  CHECK(connect(conn, (struct sockaddr*)&address, sizeof address) == 0);
  await_cue();
  scenario->run();
  await_cue();
  return 0;
}
