// Calls that do not return in the usual way must leave no count behind.
#include <setjmp.h>

#include "pair.h"

static volatile pid_t forked = -1;
static sigjmp_buf escape;

static bool main_thread_sleeps(void) {
  char status[512] = {0};
  int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  CHECK(read(fd, status, sizeof status - 1) > 0 && close(fd) == 0);
  return strstr(status, ") S ") != NULL;
}

static void* interrupt_sleep(void* unused) {
  do usleep(SOON_US);
  while (!main_thread_sleeps());
  CHECK(tgkill(getpid(), getpid(), SIGALRM) == 0);
  return unused;
}

static void fork_now(int number) {
  (void)number;
  forked = fork();
}

static void jump(int number) { siglongjmp(escape, number); }

static void wait_in_read(int fd) { FAILS(read(fd, &(char){0}, 1), EINTR); }

static void wait_in_poll(int fd) {
  FAILS(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), EINTR);
}

static void wait_in_epoll(int fd) {
  int epoll = watch(fd, EPOLLIN, 0);
  FAILS(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1), EINTR);
  if (forked == 0) {
    CHECK(write(fd, ".", 1) == 1);
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
    CHECK(read(fd, &(char){0}, 1) == 1);
  }
  CHECK(close(epoll) == 0);
}

static void join_in_time(pid_t child) {
  int status;
  for (double limit = deadline(); waitpid(child, &status, WNOHANG) == 0;
       usleep(1000)) {
    if (now() > limit) CHECK(!"the child hangs");
  }
  CHECK(status == 0);
}

static void fork_during(void (*wait_on)(int), struct loop loop) {
  pthread_t thread = start_thread(interrupt_sleep, NULL);
  wait_on(loop.in);
  if (forked == 0) {
    CHECK(write(loop.out, ".", 1) == 1);
    CHECK(poll(&(struct pollfd){loop.in, POLLIN, 0}, 1, -1) == 1);
    CHECK(read(loop.in, &(char){0}, 1) == 1);
    burst(loop);
    _exit(0);
  }
  CHECK(pthread_join(thread, NULL) == 0);
  join_in_time(forked);
  burst(loop);
}

static void fork_in_handler(void) {
  static void (*const waits[])(int) = {wait_in_read, wait_in_poll,
                                       wait_in_epoll};
  static const char* const names[] = {"read", "poll", "epoll_wait"};
  on_alarm(fork_now, 0);
  for (size_t i = 0; i < COUNT(waits); i++) {
    context = names[i];
    fork_during(waits[i], connect_to_echo());
    fork_during(waits[i], warm(connect_to_echo()));
  }
}

// The next socket gets the closed one's state, so the listener comes first.
static void close_and_connect_again(int fd) {
  struct sockaddr_in address;
  int listener = listen_on(&address);
  CHECK(close(fd) == 0);
  int client = dial(&address), server = accept_once(listener);
  warm((struct loop){client, server});
  warm((struct loop){server, client});
}

static void jump_out_of_splice(void) {
  struct loop loop = warm(connect_to_self());
  int ends[2];
  CHECK(pipe(ends) == 0);
  on_alarm(jump, 0);
  if (sigsetjmp(escape, 1) == 0) {
    pthread_detach(start_thread(interrupt_sleep, NULL));
    splice(loop.in, NULL, ends[1], NULL, 1, 0);
    CHECK(!"splice returned");
  }
  burst(loop);
  close_and_connect_again(loop.in);
}

static void* receive_nothing(void* fd) {
  return (void*)recv((int)(intptr_t)fd, &(char){0}, 0, 0);
}

static void expect_peek_offset(int fd, int wanted) {
  int offset = -1;
  CHECK(getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset,
                   &(socklen_t){sizeof offset}) == 0);
  CHECK(offset == wanted);
}

static void leave_empty_recv(void) {
  pid_t peer;
  const int offset = 10, fd = warm(start_echo(&peer)).in;
  // The option ends a lease, unless the end has to wait for the peer.
  CHECK(kill(peer, SIGSTOP) == 0 && waitpid(peer, NULL, WUNTRACED) == peer);
  if (setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset) != 0)
    skip("this kernel has no SO_PEEK_OFF for TCP");
  context = "cancelled";
  pthread_t thread = start_thread(receive_nothing, (void*)(intptr_t)fd);
  usleep(SOON_US);
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
  expect_peek_offset(fd, offset);
  context = "left by a jump";
  on_alarm(jump, 0);
  if (sigsetjmp(escape, 1) == 0) {
    pthread_detach(start_thread(interrupt_sleep, NULL));
    receive_nothing((void*)(intptr_t)fd);
    CHECK(!"recv returned");
  }
  expect_peek_offset(fd, offset);
  CHECK(kill(peer, SIGCONT) == 0);
}

static void* read_for_ever(void* fd) {
  return (void*)read((int)(intptr_t)fd, &(char){0}, 1);
}

static void read_outlives_descriptor(void) {
  struct loop loop = connect_to_self();
  start_thread(read_for_ever, (void*)(intptr_t)loop.in);
  usleep(SOON_US);
  close_and_connect_again(loop.in);
}

static struct loop interrupted;
static int successor;

static void replace_and_await_end(int number) {
  (void)number;
  CHECK(dup3(successor, interrupted.in, O_CLOEXEC) == interrupted.in);
  const int patience = (int)(1000 * (deadline() - now()));
  CHECK(poll(&(struct pollfd){interrupted.out, POLLRDHUP, 0}, 1, patience) ==
        1);
}

static void close_in_handler(void) {
  interrupted = warm(connect_to_self());
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], "N", 1) == 1);
  successor = ends[0];
  on_alarm(replace_and_await_end, SA_RESTART);
  pthread_detach(start_thread(interrupt_sleep, NULL));
  char byte = 0;
  CHECK(read(interrupted.in, &byte, 1) == 1 && byte == 'N');
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(close_in_handler),         SCENARIO(fork_in_handler),
      SCENARIO(jump_out_of_splice),       SCENARIO(leave_empty_recv),
      SCENARIO(read_outlives_descriptor), {0}};
  return run_alone(scenarios, argc, argv);
}
