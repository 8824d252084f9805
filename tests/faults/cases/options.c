// A program that reads through libc, and waits without it.
#include <sys/syscall.h>

#include "pair.h"

static long poll_without_libc(int fd, long milliseconds) {
  struct pollfd entry = {.fd = fd, .events = POLLIN};
  long result = SYS_poll;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(&entry), "S"(1L), "d"(milliseconds)
                   : "rcx", "r11", "memory");
  return result;
}

static ssize_t by_unseen_wait(int fd, char* data, size_t size) {
  for (;;) {
    const ssize_t count = recv(fd, data, size, MSG_DONTWAIT);
    if (count >= 0 || errno != EAGAIN) return count;
    CHECK(poll_without_libc(fd, 10000) == 1);
  }
}

static void talk_until_it_stalls(struct loop loop, double limit) {
  for (double start = now(); now() - start < 0.09;) {
    start = now();
    CHECK(start < limit);
    char byte = 0;
    CHECK(write(loop.out, "x", 1) == 1 &&
          by_unseen_wait(loop.in, &byte, 1) == 1);
  }
}

static void unseen_waiter(void) {
  if (!checking()) skip("needs --preload, with the acceleration check");
  const struct loop loop = warm(connect_to_echo());
  const double limit = now() + 20;
  do {
    talk_until_it_stalls(loop, limit);
  } while (accelerated(loop));
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(unseen_waiter), {0}};
  return run_alone(scenarios, argc, argv);
}
