// Ways into the kernel that go around read, write and close.
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "peer.h"

// What _FORTIFY_SOURCE compiles the ordinary calls to.
ssize_t __read_chk(int, void*, size_t, size_t);
ssize_t __recv_chk(int, void*, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void*, size_t, size_t, int, struct sockaddr*,
                       socklen_t*);
int __poll_chk(struct pollfd*, nfds_t, int, size_t);
int __ppoll_chk(struct pollfd*, nfds_t, const struct timespec*, const sigset_t*,
                size_t);

static void answer_fortified(void) {
  char data[1];
  struct pollfd readable = {.fd = conn, .events = POLLIN};
  for (int round = 0; round < BURST; round++) {
    CHECK((round % 2
               ? __poll_chk(&readable, 1, -1, sizeof readable)
               : __ppoll_chk(&readable, 1, NULL, NULL, sizeof readable)) == 1);
    check(data, __read_chk(conn, data, 1, sizeof data));
    check(data, __recv_chk(conn, data, 1, sizeof data, 0));
    check(data, __recvfrom_chk(conn, data, 1, sizeof data, 0, NULL, NULL));
    expect(MESSAGE - 3);
    send_pattern(MESSAGE);
  }
}

static void fortified(void) {
  do answer_fortified();
  while (await_cue());
}

static void raw_syscalls(void) {
  char data[100];
  expect(100);
  check(data, syscall(SYS_read, conn, data, sizeof data));
  expect(100);
  send_pattern(100);
  CHECK(syscall(SYS_write, conn, take(100), 100) == 100);
  send_pattern(100);
  await_cue();
  send_pattern(100);
  CHECK(syscall(SYS_close, conn) == 0);
  int ends[2];
  CHECK(pipe(ends) == 0 && ends[0] == conn);
  CHECK(write(ends[1], "!", 1) == 1 && read(ends[0], data, sizeof data) == 1 &&
        data[0] == '!');
}

static void print_to_descriptor(void) {
  send_pattern(100);
  CHECK(dprintf(conn, "%s %d\n", "line", 1) == 7);
  send_pattern(100);
}

static void open_as_stream(void) {
  char data[1000];
  expect(100);
  send_pattern(100);
  FILE* stream = fdopen(conn, "r+");
  CHECK(stream && fread(data, 1, sizeof data, stream) == sizeof data);
  check(data, sizeof data);
  CHECK(fwrite(take(100), 1, 100, stream) == 100 && fflush(stream) == 0);
  send_pattern(100);
  CHECK(fwrite(take(100), 1, 100, stream) == 100 && fclose(stream) == 0);
}

static void sweep_descriptors(void) {
  CHECK(close_range(conn + 1, ~0U, 0) == 0);
  closefrom(conn + 1);
  for (int fd = conn + 1; fd < 2048; fd++) close(fd);
  await_cue();
  send_pattern(1000);
  CHECK(close_range(conn, ~0U, 0) == 0);
  CHECK(write(conn, "!", 1) == -1 && errno == EBADF);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(fortified),           SCENARIO(raw_syscalls),
      SCENARIO(print_to_descriptor), SCENARIO(open_as_stream),
      SCENARIO(sweep_descriptors),   {0}};
  return run_scenario(scenarios, argc, argv);
}
