// Programs that crash, or nearly do, in the middle of a stream.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "pair.h"

static const int crash_signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL,
                                    SIGFPE,  SIGTRAP, SIGSYS};
static int server_fd;

static void write_last_words(int number) {
  CHECK(write(server_fd, "crash.", 6) == 6);
  // The reply may still be unread, and is then sent again.
  hand_back();
  CHECK(signal(number, SIG_DFL) != SIG_ERR && raise(number) == 0);
}

static void wait_in_read(void) { CHECK(read(server_fd, &(char){0}, 1) == 1); }
static void wait_in_poll(void) {
  CHECK(poll(&(struct pollfd){.fd = server_fd, .events = POLLIN}, 1, -1) == 1);
}
static void wait_in_epoll(void) {
  int epoll = watch(server_fd, EPOLLIN, 0);
  CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
}
static void follow_null(void) {
  volatile int* volatile nowhere = NULL;
  *nowhere = 1;
}

// Echoes until it gets a single byte, and then replies and calls `next`.
static void serve(int number, void (*next)(void)) {
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  CHECK(signal(number, write_last_words) != SIG_ERR);
  char data[MESSAGE];
  for (ssize_t count; (count = read(server_fd, data, MESSAGE)) > 1;) {
    CHECK(write(server_fd, data, count) == count);
  }
  CHECK(write(server_fd, "reply.", 6) == 6);
  next();
  _exit(1);
}

static void crash_server(int number, void (*next)(void), bool by_watchdog) {
  struct sockaddr_in address;
  int listener = listen_on(&address);
  pid_t server = fork();
  if (server == 0) {
    server_fd = accept_once(listener);
    serve(number, next);
  }
  CHECK(close(listener) == 0);
  int fd = dial(&address);
  warm((struct loop){fd, fd});
  CHECK(write(fd, "?", 1) == 1);
  CHECK(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) == 1);
  if (by_watchdog) {
    usleep(SOON_US);
    CHECK(kill(server, number) == 0);
  }
  int status;
  CHECK(waitpid(server, &status, 0) == server);
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == number);
  char text[16] = {0};
  CHECK(recv(fd, text, sizeof text - 1, MSG_WAITALL) == 12);
  CHECK(strcmp(text, "reply.crash.") == 0);
  CHECK(read(fd, text, 1) == 0 && close(fd) == 0);
}

static void killed_by_watchdog(void) {
  for (size_t i = 0; i < COUNT(crash_signals); i++) {
    context = strsignal(crash_signals[i]);
    crash_server(crash_signals[i], wait_in_read, true);
  }
  context = "poll";
  crash_server(SIGABRT, wait_in_poll, true);
  context = "epoll_wait";
  crash_server(SIGABRT, wait_in_epoll, true);
}

static void crashes_itself(void) {
  crash_server(SIGABRT, abort, false);
  crash_server(SIGSEGV, follow_null, false);
}

static struct loop shared_loop;
static volatile sig_atomic_t handled;

static void write_and_read(int number) {
  (void)number;
  if (handled++ != 0) return;
  char text[12] = {0};
  CHECK(recv(shared_loop.in, text, 3, MSG_DONTWAIT) == 3);
  CHECK(write(shared_loop.out, "note.", 5) == 5);
  CHECK(recv(shared_loop.in, text + 3, 8, MSG_WAITALL) == 8);
  CHECK(strcmp(text, "reply.note.") == 0);
}

static void survives_watchdog(void) {
  for (size_t i = 0; i < COUNT(crash_signals); i++) {
    int number = crash_signals[i];
    context = strsignal(number);
    struct loop loop = shared_loop = warm(connect_to_self());
    handled = 0;
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = write_and_read},
                    NULL) == 0);
    put_and_await(loop, "reply.", 6);
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC,
                       &(struct sigevent){.sigev_signo = number}, &timer) == 0);
    // It repeats, in case the first signal comes before the read.
    struct itimerspec period = {{0, SOON_US * 1000L}, {0, SOON_US * 1000L}};
    CHECK(timer_settime(timer, 0, &period, NULL) == 0);
    FAILS(read(loop.out, &(char){0}, 1), EINTR);
    CHECK(timer_delete(timer) == 0);
    CHECK(handled && accelerated(loop));
    CHECK(close(loop.out) == 0 && close(loop.in) == 0);
  }
}

enum { LARGE = 32 << 10 };

static char* map_truncated_file(void) {
  int file = memfd_create("truncated", MFD_CLOEXEC);
  CHECK(ftruncate(file, LARGE) == 0);
  char* data = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(data != MAP_FAILED && ftruncate(file, 0) == 0 && close(file) == 0);
  return data;
}

static char* map_forbidden_memory(void) {
  char* data = mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(data != MAP_FAILED);
  return data;
}

static void use_bad_buffer(struct loop loop, char* bad) {
  FAILS(write(loop.out, bad, 1), EFAULT);
  FAILS(send(loop.out, bad, LARGE, 0), EFAULT);
  FAILS(writev(loop.out, &(struct iovec){bad, MESSAGE}, 1), EFAULT);
  put_and_await(loop, "kept", 4);
  FAILS(read(loop.in, bad, LARGE), EFAULT);
  FAILS(readv(loop.in, &(struct iovec){bad, MESSAGE}, 1), EFAULT);
  char text[8] = {0};
  CHECK(read(loop.in, text, sizeof text) == 4 && strcmp(text, "kept") == 0);
}

static void must_not_run(int number) { _exit(number); }

static void bad_buffers(void) {
  struct loop loop = warm(connect_to_self());
  const struct sigaction actions[] = {
      {.sa_handler = must_not_run, .sa_flags = SA_RESETHAND},
      {.sa_handler = SIG_DFL}};
  for (size_t i = 0; i <= COUNT(actions); i++) {
    use_bad_buffer(loop, map_truncated_file());
    use_bad_buffer(loop, map_forbidden_memory());
    CHECK(accelerated(loop));
    CHECK(i == COUNT(actions) || (sigaction(SIGBUS, &actions[i], NULL) == 0 &&
                                  sigaction(SIGSEGV, &actions[i], NULL) == 0));
  }
}

static void touch_truncated_file(void) {
  *(volatile char*)map_truncated_file() = 1;
}
static void raise_bus_error(void) { CHECK(raise(SIGBUS) == 0); }

static void dies_of(int number, void (*crash)(void)) {
  struct sigaction action;
  CHECK(sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
  pid_t child = fork();
  if (child == 0) {
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    warm(connect_to_self());
    crash();
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == number);
}

static void unhandled_faults(void) {
  dies_of(SIGSEGV, follow_null);
  dies_of(SIGBUS, touch_truncated_file);
  dies_of(SIGBUS, raise_bus_error);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(killed_by_watchdog), SCENARIO(crashes_itself),
      SCENARIO(survives_watchdog),  SCENARIO(bad_buffers),
      SCENARIO(unhandled_faults),   {0}};
  return run_alone(scenarios, argc, argv);
}
