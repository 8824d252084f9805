// One thread is stopped in a call, a few instructions later each time.
// Meanwhile another drops that client and serves the next.

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "pair.h"

enum { TRAP_FLAG = 0x100, LONG_SIZE = 300000 };

static atomic_bool stepping, counting;
static int steps, stop_at, stride, replacements;
static sem_t stopped, resumed;
static void (*meanwhile)(void);

static void await(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) CHECK(errno == EINTR);
}

// The stop itself is another signal, which the library may put off until it
// holds no lock, as it would a garbage collector's.
static void on_step(int number, siginfo_t* info, void* state) {
  (void)number, (void)info;
  greg_t* flags = &((ucontext_t*)state)->uc_mcontext.gregs[REG_EFL];
  if (stepping && counting && steps++ == stop_at) raise(SIGUSR1);
  *flags = stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void on_stop(int number) {
  (void)number;
  stepping = false;
  stop_at = steps + stride;
  sem_post(&stopped);
  await(&resumed);
}

static void* other_thread(void* unused) {
  for (;; sem_post(&resumed)) {
    await(&stopped);
    meanwhile();
  }
  return unused;
}

static struct sockaddr_in address;
static int listening, null, waiting_client;
// Clients are `out`, and the server's ends are `in`.
static struct loop first, next;

// Each step costs microseconds, so long calls are stopped at fewer places.
static void set_up(void (*action)(void), int steps_between_stops) {
  stride = steps_between_stops;
  struct sigaction step = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
  sigaddset(&step.sa_mask, SIGUSR1);
  CHECK(sigaction(SIGTRAP, &step, NULL) == 0);
  signal(SIGUSR1, on_stop);
  signal(SIGPIPE, SIG_IGN);
  sem_init(&stopped, 0, 0);
  sem_init(&resumed, 0, 0);
  meanwhile = action;
  start_thread(other_thread, NULL);
  listening = listen_on(&address);
  null = open("/dev/null", O_RDWR | O_CLOEXEC);
  waiting_client = dial(&address);
}

// Stops the call a little later than last time. Returns false if it ended
// first.
static bool stop_later_in(void (*call)(void)) {
  steps = 0;
  stepping = true;
  __asm__ volatile("int3" ::: "memory");
  call();
  return !atomic_exchange(&stepping, false);
}

// It accepts before it opens anything else, so that the new connection gets
// whatever was closed last.
static struct loop take_client(void) {
  struct loop loop = {waiting_client,
                      accept4(listening, NULL, NULL, SOCK_CLOEXEC)};
  CHECK(loop.in >= 0);
  waiting_client = dial(&address);
  return loop;
}

static struct loop warm_both_ways(struct loop loop) {
  warm((struct loop){loop.in, loop.out});
  return warm(loop);
}

static void drop(struct loop* loop) {
  close(loop->in);
  close(loop->out);
  *loop = (struct loop){-1, -1};
}

static bool has_input(int fd) {
  return recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
}

// The descriptor is overwritten, so its number is not reused.

static int first_set, next_set;
static char byte;

static void replace_by_null(void) {
  CHECK(dup3(null, first.in, O_CLOEXEC) == first.in);
  CHECK(dup3(null, first_set, O_CLOEXEC) == first_set);
  next = warm_both_ways(take_client());
  replacements++;
  next_set = watch(next.in, EPOLLIN | EPOLLET, 'N');
  put_and_await(next, "N", 1);
}

static void call_write(void) { CHECK(write(first.in, "F", 1) == 1); }
static void call_writev(void) {
  CHECK(writev(first.in, &(struct iovec){"F", 1}, 1) == 1);
}
static void call_read(void) { CHECK(read(first.in, &byte, 1) <= 0); }
static void call_readv(void) {
  CHECK(readv(first.in, &(struct iovec){&byte, 1}, 1) <= 0);
}
static void call_fionread(void) {
  int count = 0;
  CHECK(ioctl(first.in, FIONREAD, &count) < 0 || count == 0);
}
static void call_epoll_wait(void) {
  CHECK(epoll_wait(first_set, &(struct epoll_event){0}, 1, 0) <= 0);
}

static void overwritten(void (*call)(void)) {
  set_up(replace_by_null, 3);
  counting = true;
  for (;;) {
    first = warm_both_ways(take_client());
    first_set = watch(first.in, EPOLLIN, 'F');
    CHECK(fcntl(first.in, F_SETFL, O_NONBLOCK) == 0);
    if (!stop_later_in(call)) return;
    CHECK(!has_input(next.out));
    CHECK(epoll_wait(next_set, &(struct epoll_event){0}, 1, 0) == 1);
    CHECK(read(next.in, &byte, 1) == 1 && byte == 'N');
    CHECK(close(first_set) == 0 && close(next_set) == 0);
    drop(&first);
    drop(&next);
  }
}

static void during_write(void) { overwritten(call_write); }
static void during_writev(void) { overwritten(call_writev); }
static void during_read(void) { overwritten(call_read); }
static void during_readv(void) { overwritten(call_readv); }
static void during_fionread(void) { overwritten(call_fionread); }
static void during_epoll_wait(void) { overwritten(call_epoll_wait); }

// The descriptor is closed once the call is known to be under way, and the next
// client gets its number.

static int file;
static char buffer[LONG_SIZE];
static bool (*under_way)(void);

static void reuse_number(void) {
  if (!under_way()) return;
  replacements++;
  CHECK(close(first.in) == 0);
  next = take_client();
  if (next.in != first.in) {
    CHECK(dup3(next.in, first.in, O_CLOEXEC) == first.in &&
          close(next.in) == 0);
    next.in = first.in;
  }
  CHECK(write(next.out, "N", 1) == 1);
}

// Returns whether to go on to the next step.
static bool check_next_client(bool was_stopped) {
  if (next.in >= 0) {
    CHECK(!has_input(next.out) && has_input(next.in));
    first.in = -1;
    drop(&next);
  }
  drop(&first);
  return was_stopped;
}

static bool first_has_reply(void) { return has_input(first.out); }
static bool first_has_been_read(void) { return buffer[0] == 'F'; }

static void call_long_write(void) {
  CHECK(write(first.in, buffer, LONG_SIZE) > 0);
}
static void call_sendfile(void) {
  CHECK(sendfile(first.in, file, &(off_t){0}, LONG_SIZE) > 0);
}
static void call_nonblocking_sendfile(void) {
  CHECK(fcntl(first.in, F_SETFL, O_NONBLOCK) == 0);
  call_sendfile();
}
static void call_with_two_messages(bool sending) {
  struct iovec pieces[] = {{buffer, 1}, {buffer + 1, 1}};
  struct mmsghdr messages[] = {
      {.msg_hdr = {.msg_iov = &pieces[0], .msg_iovlen = 1}},
      {.msg_hdr = {.msg_iov = &pieces[1], .msg_iovlen = 1}}};
  CHECK((sending ? sendmmsg(first.in, messages, 2, 0)
                 : recvmmsg(first.in, messages, 2, MSG_DONTWAIT, NULL)) > 0);
}
static void call_sendmmsg(void) { call_with_two_messages(true); }
static void call_recvmmsg(void) { call_with_two_messages(false); }

static void reused(void (*call)(void), bool (*begun)(void),
                   const char* request) {
  set_up(reuse_number, 10);
  under_way = begun;
  counting = true;
  next.in = -1;
  file = memfd_create("reply", MFD_CLOEXEC);
  CHECK(ftruncate(file, LONG_SIZE) == 0);
  for (;;) {
    first = take_client();
    buffer[0] = 0;
    if (request) put_and_await(first, request, (int)strlen(request));
    if (!check_next_client(stop_later_in(call))) return;
  }
}

static void long_write(void) { reused(call_long_write, first_has_reply, NULL); }
static void long_sendfile(void) {
  reused(call_sendfile, first_has_reply, NULL);
}
static void nonblocking_sendfile(void) {
  reused(call_nonblocking_sendfile, first_has_reply, NULL);
}
static void two_sent(void) { reused(call_sendmmsg, first_has_reply, NULL); }
static void two_received(void) {
  reused(call_recvmmsg, first_has_been_read, "FF");
}

// A read that slept on a ring is woken by a hand-back, and goes on through TCP.

static int reader_state;
static atomic_bool returned;

static bool sleeps_in(long number) {
  char text[32] = {0};
  CHECK(pread(reader_state, text, sizeof text - 1, 0) > 0);
  return text[0] != 'r' && atol(text) == number;
}

static bool always(void) { return true; }
static void call_blocking_read(void) { (void)!read(first.in, &byte, 1); }

static void* wake_reader(void* unused) {
  while (!sleeps_in(SYS_futex) && !sleeps_in(SYS_ppoll)) usleep(100);
  counting = true;
  hand_back();
  // If it gets as far as the kernel, only a byte ends its call.
  while (!returned && !sleeps_in(SYS_read) && !sleeps_in(SYS_recvmsg))
    usleep(100);
  send(first.out, "F", 1, MSG_NOSIGNAL);
  return unused;
}

static void woken_read(void) {
  if (!checking()) skip("needs --preload, with the acceleration check");
  set_up(reuse_number, 10);
  under_way = always;
  reader_state = open("/proc/thread-self/syscall", O_RDONLY | O_CLOEXEC);
  next.in = -1;
  for (;;) {
    first = warm_both_ways(take_client());
    counting = returned = false;
    pthread_t waker = start_thread(wake_reader, NULL);
    const bool was_stopped = stop_later_in(call_blocking_read);
    returned = true;
    pthread_join(waker, NULL);
    if (!check_next_client(was_stopped)) return;
  }
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(during_write),
                                              SCENARIO(during_writev),
                                              SCENARIO(during_read),
                                              SCENARIO(during_readv),
                                              SCENARIO(during_fionread),
                                              SCENARIO(during_epoll_wait),
                                              SCENARIO(long_write),
                                              SCENARIO(long_sendfile),
                                              SCENARIO(nonblocking_sendfile),
                                              SCENARIO(two_sent),
                                              SCENARIO(two_received),
                                              SCENARIO(woken_read),
                                              {0}};
  run_alone(scenarios, argc, argv);
  // Without the library, a call may be over as soon as it is under way.
  CHECK(replacements > 0 || !checking());
  return 0;
}
