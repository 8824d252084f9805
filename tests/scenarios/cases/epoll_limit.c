// The kernel refuses to take a socket back into an epoll set, as it does when
// the user has reached fs.epoll.max_user_watches.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "pair.h"

enum { TAG = 7 };

#define LOAD(field) \
  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

// It avoids libc, since the library steps aside for a filter that it sees.
static void refuse_to_add(int epoll, int fd) {
  struct sock_filter steps[] = {
      LOAD(nr),
      SKIP_UNLESS(SYS_epoll_ctl, 7),
      LOAD(args[0]),
      SKIP_UNLESS(epoll, 5),
      LOAD(args[1]),
      SKIP_UNLESS(EPOLL_CTL_ADD, 3),
      LOAD(args[2]),
      SKIP_UNLESS(fd, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  long result = SYS_seccomp;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(SECCOMP_SET_MODE_FILTER),
                     "S"(SECCOMP_FILTER_FLAG_TSYNC), "d"(&program)
                   : "rcx", "r11", "memory");
  if (result != 0) skip("seccomp filters are not allowed");
}

static int count_events(int epoll, bool wait) {
  struct epoll_event events[2];
  int timeout = wait ? (int)((deadline() - now()) * 1000) : 0;
  int count = epoll_wait(epoll, events, 2, timeout);
  CHECK(count == 0 || (count == 1 && events[0].data.u64 == TAG));
  return count;
}

static void* write_soon(void* fd) {
  usleep(50000);
  CHECK(write(*(int*)fd, "x", 1) == 1);
  return NULL;
}

// A wait that began before the byte was sent reports it, and so does the next
// if the registration is level-triggered.
static void pass_a_byte(int epoll, struct loop loop, bool level) {
  CHECK(count_events(epoll, false) == 0);
  pthread_t writer = start_thread(write_soon, &loop.out);
  CHECK(count_events(epoll, true) == 1);
  CHECK(count_events(epoll, false) == level);
  CHECK(read(loop.in, &(char){0}, 1) == 1 && pthread_join(writer, NULL) == 0);
}

static void change(int epoll, int fd, uint32_t events) {
  struct epoll_event event = {events, {.u64 = TAG}};
  CHECK(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &event) == 0);
}

static void refused_at_hand_back(void) {
  struct loop loop = connect_to_self();
  int epoll = watch(loop.in, EPOLLIN, TAG);
  warm(loop);
  refuse_to_add(epoll, loop.in);
  hand_back();
  pass_a_byte(epoll, loop, true);
  change(epoll, loop.in, EPOLLIN | EPOLLONESHOT);
  pass_a_byte(epoll, loop, false);
  change(epoll, loop.in, EPOLLIN);
  pass_a_byte(epoll, loop, true);
  // Under another number the set has room again.
  int copy = dup(epoll);
  CHECK(close(epoll) == 0);
  pass_a_byte(copy, loop, true);
  CHECK(epoll_ctl(copy, EPOLL_CTL_DEL, loop.in, NULL) == 0);
  CHECK(write(loop.out, "x", 1) == 1 && count_events(copy, false) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(refused_at_hand_back),
                                              {0}};
  return run_alone(scenarios, argc, argv);
}
