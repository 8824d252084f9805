// Threads that are inside the library at the same time, or never leave it.
#include <stdatomic.h>

#include "waits.h"

static atomic_bool stopping;

static void* keep_talking(void* loop) {
  while (!stopping) burst(*(struct loop*)loop);
  return NULL;
}

static void* keep_connecting(void* unused) {
  while (!stopping) {
    struct loop loop = connect_to_self();
    struct target target = target_of(loop);
    burst(loop);
    target.milliseconds = 1;
    CHECK(in_epoll_wait(target) == 0);
    burst(loop);
    CHECK(close(loop.out) == 0 && close(loop.in) == 0 &&
          close(target.epoll) == 0);
  }
  return unused;
}

static void fork_among_threads(void) {
  struct loop loops[] = {warm(connect_to_echo()), warm(connect_to_self())};
  pthread_t threads[] = {start_thread(keep_talking, &loops[0]),
                         start_thread(keep_talking, &loops[1]),
                         start_thread(keep_connecting, NULL)};
  for (int round = 0; round < 60; round++) {
    pid_t child = fork();
    if (child == 0) {
      if (round % 2) closefrom(3);
      struct loop own = connect_to_self();
      CHECK(write(own.out, "!", 1) == 1 && in_epoll_wait(target_of(own)) == 1);
      CHECK(read(own.in, &(char){0}, 1) == 1);
      burst(own);
      if (round % 3) _exit(0);
      execlp("true", "true", NULL);
      _exit(1);
    }
    join(child);
  }
  stopping = true;
  for (size_t i = 0; i < COUNT(threads); i++)
    CHECK(pthread_join(threads[i], NULL) == 0);
  CHECK(accelerated(loops[0]) && accelerated(loops[1]));
}

struct waiter {
  const struct wait* wait;
  struct target target;
  atomic_bool cleaned_up;
};

static void clean_up(void* waiter) {
  ((struct waiter*)waiter)->cleaned_up = true;
}

static void* wait_once(void* argument) {
  struct waiter* waiter = argument;
  pthread_cleanup_push(clean_up, waiter);
  CHECK(waiter->wait->call(waiter->target) == 1);
  pthread_cleanup_pop(false);
  return NULL;
}

static void cancel(pthread_t thread) {
  void* result;
  CHECK(pthread_cancel(thread) == 0);
  CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void cancel_waits(void) {
  FOR_EACH_WAIT(each) {
    struct loop loop = warm(connect_to_self());
    struct waiter waiter = {each, target_of(loop), false};
    for (int delay = 0; delay < SOON_US; delay = 10 * delay + 10) {
      waiter.cleaned_up = false;
      pthread_t thread = start_thread(wait_once, &waiter);
      usleep(delay);
      cancel(thread);
      CHECK(waiter.cleaned_up);
    }
    // A cancelled thread must not have been the one that wakes the others.
    pthread_t first = start_thread(wait_once, &waiter);
    usleep(SOON_US / 3);
    pthread_t second = start_thread(wait_once, &waiter);
    usleep(SOON_US / 3);
    cancel(first);
    CHECK(write(loop.out, "!", 1) == 1 && pthread_join(second, NULL) == 0);
    CHECK(read(loop.in, &(char){0}, 1) == 1 && accelerated(loop));
    CHECK(close(loop.in) == 0 && read(loop.out, &(char){0}, 1) == 0);
  }
}

static void* write_forever(void* loop) {
  static char data[1 << 20];
  while (true) CHECK(write(((struct loop*)loop)->out, data, sizeof data) > 0);
  return NULL;
}

static void cancel_busy_threads(void) {
  // This one never has to wait, so only the calls themselves can notice.
  struct loop loop = warm(connect_to_self());
  pthread_t thread = start_thread(keep_talking, &loop);
  usleep(SOON_US);
  cancel(thread);

  loop = warm(connect_to_self());
  thread = start_thread(write_forever, &loop);
  usleep(SOON_US);
  cancel(thread);
  CHECK(close(loop.out) == 0);
  ssize_t count;
  while ((count = recv(loop.in, NULL, 1 << 20, MSG_TRUNC)) > 0) continue;
  CHECK(count == 0);
}

static void wake_every_waiter(void) {
  struct loop loop = warm(connect_to_echo());
  struct target target = target_of(loop);
  struct waiter waiters[COUNT(waits)];
  pthread_t threads[COUNT(waits)];
  for (int round = 0; round < 6; round++) {
    for (size_t i = 0; i < COUNT(waits); i++) {
      waiters[i] = (struct waiter){&waits[i], target, false};
      threads[i] = start_thread(wait_once, &waiters[i]);
    }
    usleep(round % 2 ? SOON_US : 0);
    if (round >= 4) hand_back();
    CHECK(write(loop.out, "!", 1) == 1);
    for (size_t i = 0; i < COUNT(waits); i++)
      CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(read(loop.in, &(char){0}, 1) == 1 && accelerated(loop));
  }
}

// A reader that fell asleep on TCP, while the other direction is what carries
// the traffic.
static void upgrade_under_waiter(void) {
  FOR_EACH_WAIT(each) {
    struct loop loop = connect_to_self(), back = {loop.in, loop.out};
    struct waiter waiter = {each, target_of(back), false};
    pthread_t thread = start_thread(wait_once, &waiter);
    usleep(SOON_US / 3);
    CHECK(accelerated(loop));
    CHECK(write(back.out, "!", 1) == 1 && pthread_join(thread, NULL) == 0);
    CHECK(read(back.in, &(char){0}, 1) == 1 && accelerated(back));
  }
}

static atomic_long total;

static void* add_up(void* loop) {
  unsigned char data[100];
  ssize_t count;
  while ((count = read(((struct loop*)loop)->in, data, sizeof data)) > 0) {
    for (ssize_t i = 0; i < count; i++) total += data[i];
  }
  CHECK(count == 0);
  return NULL;
}

static void competing_readers(void) {
  struct loop loop = warm(connect_to_echo());
  pthread_t readers[] = {start_thread(add_up, &loop),
                         start_thread(add_up, &loop),
                         start_thread(add_up, &loop)};
  long wanted = 0;
  for (int round = 0; round < 5000; round++) {
    char data[250];
    for (size_t i = 0; i < sizeof data; i++)
      wanted += (unsigned char)(data[i] = pattern_at(round + i));
    CHECK(write(loop.out, data, sizeof data) == sizeof data);
    if (round == 4000) hand_back();
  }
  CHECK(shutdown(loop.out, SHUT_WR) == 0);
  for (size_t i = 0; i < COUNT(readers); i++)
    CHECK(pthread_join(readers[i], NULL) == 0);
  CHECK(total == wanted);
}

static atomic_bool serving;
static atomic_int served;

static void* serve_events(void* argument) {
  struct target* target = argument;
  struct epoll_event event;
  while (epoll_wait(target->epoll, &event, 1, -1) == 1) {
    char data[MESSAGE];
    CHECK(!atomic_exchange(&serving, true));
    ssize_t count = recv(target->fd, data, sizeof data, MSG_DONTWAIT);
    CHECK(count > 0 && write(target->fd, data, count) == count);
    served++;
    serving = false;
    event.events = EPOLLIN | EPOLLONESHOT;
    CHECK(epoll_ctl(target->epoll, EPOLL_CTL_MOD, target->fd, &event) == 0);
  }
  CHECK(!"epoll_wait failed");
  return NULL;
}

static void oneshot_thread_pool(void) {
  struct loop ends = connect_to_self(), loop = {ends.out, ends.out};
  static struct target target;
  target = (struct target){.fd = ends.in,
                           .epoll = watch(ends.in, EPOLLIN | EPOLLONESHOT, 0)};
  for (int i = 0; i < 4; i++) start_thread(serve_events, &target);
  for (int round = 0; round < 2; round++) {
    CHECK(accelerated(loop));
    for (int i = 0; i < 100; i++) burst(loop);
    hand_back();
  }
  CHECK(served >= 2 * 100 * BURST);
}

static void* talk_and_return(void* loop) {
  burst(*(struct loop*)loop);
  CHECK(poll(&(struct pollfd){.fd = ((struct loop*)loop)->in, .events = POLLIN},
             1, 1) == 0);
  return NULL;
}

static void short_lived_threads(void) {
  struct loop loop = warm(connect_to_echo());
  pthread_attr_t small;
  CHECK(pthread_attr_init(&small) == 0);
  // A sanitizer needs more stack for itself.
  if (setting("SCENARIO_SLOWDOWN") == 1)
    CHECK(pthread_attr_setstacksize(&small, 32 * 1024) == 0);
  for (int i = 0; i < 50; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, &small, talk_and_return, &loop) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
  }
  CHECK(accelerated(loop));
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(fork_among_threads),
                                              SCENARIO(cancel_waits),
                                              SCENARIO(cancel_busy_threads),
                                              SCENARIO(wake_every_waiter),
                                              SCENARIO(upgrade_under_waiter),
                                              SCENARIO(competing_readers),
                                              SCENARIO(oneshot_thread_pool),
                                              SCENARIO(short_lived_threads),
                                              {0}};
  return run_alone(scenarios, argc, argv);
}
