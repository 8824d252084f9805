// Each libc name that moves bytes or waits for them, and its odd arguments.
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "waits.h"

#define HALVES(data, size)                \
  ((struct iovec[]){{(data), (size) / 2}, \
                    {(data) + (size) / 2, (size) - (size) / 2}})
#define HEADER(data, size) \
  ((struct msghdr){.msg_iov = HALVES(data, size), .msg_iovlen = 2})
#define TRANSFER(name, call) \
  static ssize_t by_##name(int fd, char* data, size_t size) { return call; }

static int file_with(const char* data, size_t size) {
  static int file;
  if (!file) file = memfd_create("payload", MFD_CLOEXEC);
  CHECK(pwrite(file, data, size, 0) == (ssize_t)size);
  return file;
}

TRANSFER(writev, writev(fd, HALVES(data, size), 2))
TRANSFER(send, send(fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT | MSG_EOR))
TRANSFER(sendto, sendto(fd, data, size, 0, NULL, 0))
// A connected TCP socket ignores the address; sockperf passes one.
TRANSFER(sendto_address,
         sendto(fd, data, size, 0, &(struct sockaddr_in){.sin_family = AF_INET},
                sizeof(struct sockaddr_in)))
TRANSFER(sendmsg, sendmsg(fd, &HEADER(data, size), 0))
TRANSFER(pwritev2, pwritev2(fd, HALVES(data, size), 2, -1, 0))
TRANSFER(pwritev64v2, pwritev64v2(fd, HALVES(data, size), 2, -1, 0))
TRANSFER(sendfile, sendfile(fd, file_with(data, size), &(off_t){0}, size))
TRANSFER(sendfile64, sendfile64(fd, file_with(data, size), &(off64_t){0}, size))
TRANSFER(readv, readv(fd, HALVES(data, size), 2))
TRANSFER(recv, recv(fd, data, size, MSG_NOSIGNAL))
TRANSFER(recv_all, recv(fd, data, size, MSG_WAITALL))
TRANSFER(recvmsg, recvmsg(fd, &HEADER(data, size), MSG_CMSG_CLOEXEC))
TRANSFER(preadv2, preadv2(fd, HALVES(data, size), 2, -1, 0))
TRANSFER(preadv64v2, preadv64v2(fd, HALVES(data, size), 2, -1, 0))

static ssize_t by_sendmmsg(int fd, char* data, size_t size) {
  struct mmsghdr batch[] = {{.msg_hdr = HEADER(data, 100)},
                            {.msg_hdr = HEADER(data + 100, size - 100)}};
  CHECK(sendmmsg(fd, batch, 2, 0) == 2 && batch[0].msg_len == 100);
  return batch[0].msg_len + batch[1].msg_len;
}

static ssize_t by_recvmmsg(int fd, char* data, size_t size) {
  struct mmsghdr batch[] = {{.msg_hdr = HEADER(data, 1)},
                            {.msg_hdr = HEADER(data + 1, size - 1)}};
  int count = recvmmsg(fd, batch, 2, MSG_WAITFORONE, NULL);
  CHECK(count >= 1 && batch[0].msg_len == 1);
  return 1 + (count == 2 ? batch[1].msg_len : 0);
}

static ssize_t by_recvfrom(int fd, char* data, size_t size) {
  struct sockaddr_in from;
  socklen_t length = sizeof from;
  ssize_t count = recvfrom(fd, data, size, 0, &from, &length);
  CHECK(length == 0);
  return count;
}

#define SENDS(name) {#name, by_##name, by_read}
#define RECEIVES(name) {#name, by_write, by_##name}

static void data_calls(void) {
  static const struct {
    const char* name;
    transfer *put, *get;
  } calls[] = {SENDS(writev),         SENDS(send),        SENDS(sendto),
               SENDS(sendto_address), SENDS(sendmsg),     SENDS(sendmmsg),
               SENDS(pwritev2),       SENDS(pwritev64v2), SENDS(sendfile),
               SENDS(sendfile64),     RECEIVES(readv),    RECEIVES(recv),
               RECEIVES(recv_all),    RECEIVES(recvfrom), RECEIVES(recvmsg),
               RECEIVES(recvmmsg),    RECEIVES(preadv2),  RECEIVES(preadv64v2)};
  // A new connection each time: the call alone must be enough to earn the
  // upgrade.
  for (size_t i = 0; i < COUNT(calls); i++) {
    context = calls[i].name;
    struct loop loop = connect_to_echo();
    CHECK(accelerated_with(loop, calls[i].put, calls[i].get));
    CHECK(close(loop.in) == 0);
  }
}

static const struct wait* current_wait;
static struct target current_target;

static ssize_t by_wait_and_read(int fd, char* data, size_t size) {
  CHECK(current_wait->call(current_target) == 1);
  return recv(fd, data, size, MSG_DONTWAIT);
}

static void wait_calls(void) {
  FOR_EACH_WAIT(each) {
    struct loop loop = connect_to_echo();
    current_wait = each;
    current_target = target_of(loop);
    CHECK(accelerated_with(loop, by_write, by_wait_and_read));
    if (each->takes_timeout) {
      current_target.milliseconds = 0;
      CHECK(each->call(current_target) == 0);
      current_target.milliseconds = 10;
      double start = now();
      CHECK(each->call(current_target) == 0 && now() - start >= 0.01);
    }
    CHECK(close(loop.in) == 0 && close(current_target.epoll) == 0);
  }
}

static void bad_arguments(void) {
  struct loop loop = warm(connect_to_echo());
  int fd = loop.in;
  char data[8];
  static struct iovec many[IOV_MAX + 1];
  for (size_t i = 0; i < COUNT(many); i++) many[i] = (struct iovec){data, 1};
  struct iovec endless[] = {{data, 1}, {data, (size_t)-1}};
  struct msghdr too_many = {.msg_iov = many, .msg_iovlen = COUNT(many)};
  volatile int negative = -1;

  FAILS(preadv2(fd, many, 1, -1, RWF_NOWAIT), EAGAIN);
  put_and_await(loop, "intact", 6);
  FAILS(readv(fd, many, COUNT(many)), EINVAL);
  FAILS(writev(fd, many, COUNT(many)), EINVAL);
  FAILS(readv(fd, many, negative), EINVAL);
  FAILS(writev(fd, many, negative), EINVAL);
  FAILS(readv(fd, endless, 2), EINVAL);
  FAILS(writev(fd, endless, 2), EINVAL);
  FAILS(recvmsg(fd, &too_many, 0), EMSGSIZE);
  FAILS(sendmsg(fd, &too_many, 0), EMSGSIZE);
  FAILS(pread(fd, data, 1, 0), ESPIPE);
  FAILS(pwrite(fd, data, 1, 0), ESPIPE);
  FAILS(preadv2(fd, many, 1, 0, 0), ESPIPE);
  FAILS(pwritev2(fd, many, 1, 0, 0), ESPIPE);
  FAILS(recv(fd, data, 1, MSG_ERRQUEUE), EAGAIN);
  FAILS(sendfile(fd, -1, NULL, 1), EBADF);
  FAILS(sendfile(fd, open("/dev/null", O_WRONLY), NULL, 1), EBADF);
  FAILS(sendfile(fd, file_with(data, 0), &(off_t){-1}, 1), EINVAL);
  CHECK(sendfile(fd, file_with(data, 0), NULL, 1) == 0);
  FAILS(shutdown(fd, 99), EINVAL);
  FAILS(listen(fd, 1), EINVAL);
  FAILS(accept(fd, NULL, NULL), EINVAL);
  FAILS(dup3(fd, fd, 0), EINVAL);
  FAILS(dup2(-1, fd), EBADF);
  CHECK(dup2(fd, fd) == fd);
  CHECK(readv(fd, many, 0) == 0 && writev(fd, many, 0) == 0);
  CHECK(read(fd, data, sizeof data) == 6 && memcmp(data, "intact", 6) == 0);
  CHECK(accelerated(loop));
}

static void null_pointers(void) {
  struct loop loop = warm(connect_to_echo());
  void* volatile null = NULL;
  char data[8];
  put_and_await(loop, "intact", 6);
  FAILS(write(loop.out, null, 1), EFAULT);
  FAILS(writev(loop.out, null, 1), EFAULT);
  FAILS(sendmsg(loop.out, null, 0), EFAULT);
  FAILS(read(loop.in, null, 1), EFAULT);
  FAILS(readv(loop.in, null, 1), EFAULT);
  FAILS(recvmsg(loop.in, null, 0), EFAULT);
  FAILS(ioctl(loop.in, FIONREAD, null), EFAULT);
  FAILS(poll(null, 1, 0), EFAULT);
  FAILS(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, loop.in, null), EFAULT);
  CHECK(recv(loop.in, null, 2, MSG_TRUNC) == 2);
  CHECK(read(loop.in, data, sizeof data) == 4 && memcmp(data, "tact", 4) == 0);
  CHECK(accelerated(loop));
}

static ssize_t by_write_keeping_errno(int fd, char* data, size_t size) {
  errno = EDOM;
  ssize_t count = write(fd, data, size);
  CHECK(errno == EDOM);
  return count;
}

static ssize_t by_read_keeping_errno(int fd, char* data, size_t size) {
  errno = EDOM;
  CHECK(current_wait->call(current_target) == 1 && errno == EDOM);
  ssize_t count = read(fd, data, size);
  CHECK(errno == EDOM);
  return count;
}

static void errno_is_kept(void) {
  FOR_EACH_WAIT(each) {
    errno = EDOM;
    struct loop loop = connect_to_self();
    current_wait = each;
    current_target = target_of(loop);
    CHECK(errno == EDOM);
    CHECK(
        accelerated_with(loop, by_write_keeping_errno, by_read_keeping_errno));
    CHECK(write(loop.out, "!", 1) == 1 && shutdown(loop.out, SHUT_WR) == 0);
    CHECK(close(loop.out) == 0 && close(loop.in) == 0 && errno == EDOM);
  }
}

static void poll_arrays(void) {
  struct loop loop = warm(connect_to_echo());
  put_and_await(loop, "!", 1);
  enum { CLOSED = 200 };
  struct pollfd odd[] = {{-1, POLLIN, 1},
                         {~loop.in, POLLIN, 1},
                         {loop.in, 0, 1},
                         {loop.in, POLLRDNORM, 0},
                         {loop.in, POLLWRNORM | POLLPRI, 0},
                         {CLOSED, POLLIN, 0}};
  const short wanted[] = {0, 0, 0, POLLRDNORM, POLLWRNORM, POLLNVAL};
  struct pollfd before[COUNT(odd)];
  memcpy(before, odd, sizeof odd);
  CHECK(poll(odd, COUNT(odd), 0) == 3);
  for (size_t i = 0; i < COUNT(odd); i++) {
    CHECK(odd[i].revents == wanted[i] && odd[i].fd == before[i].fd &&
          odd[i].events == before[i].events);
  }
  CHECK(read(loop.in, &(char){0}, 1) == 1);

  // poll takes as many entries as RLIMIT_NOFILE, which leaves no room to add
  // one.
  static struct pollfd many[1000];
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){COUNT(many), COUNT(many)}) ==
        0);
  for (size_t i = 0; i < COUNT(many); i++)
    many[i] = (struct pollfd){loop.in, POLLIN, 0};
  CHECK(poll(many, COUNT(many), 10) == 0);
  CHECK(write(loop.out, "!", 1) == 1 && poll(many, COUNT(many), -1) > 0);
  CHECK(poll(many, COUNT(many), 0) == COUNT(many));
  FAILS(ppoll(many, 1, &(struct timespec){0, -1}, NULL), EINVAL);
}

static void select_sets(void) {
  struct loop loop = warm(connect_to_echo());
  int fd = loop.in, closed = dup(fd);
  CHECK(close(closed) == 0);
  fd_set readable = {0}, writable = {0};
  struct timeval timeout = {0, 10000};
  FD_SET(fd, &readable);
  CHECK(select(fd + 1, &readable, NULL, NULL, &timeout) == 0);
  CHECK(!FD_ISSET(fd, &readable) && !timerisset(&timeout));

  put_and_await(loop, "!", 1);
  FD_SET(fd, &readable);
  FD_SET(fd, &writable);
  timeout.tv_sec = 100;
  CHECK(select(FD_SETSIZE, &readable, &writable, NULL, &timeout) == 2);
  CHECK(timeout.tv_sec >= 90 && timeout.tv_sec <= 100);
  // Bits from the first argument on are not looked at.
  CHECK(select(fd, &readable, NULL, NULL, &(struct timeval){0}) == 0);
  FD_SET(fd, &readable);
  FAILS(select(fd + 1, &readable, NULL, NULL, &(struct timeval){-1, 0}),
        EINVAL);
  FD_SET(closed, &readable);
  FAILS(select(FD_SETSIZE, &readable, NULL, NULL, NULL), EBADF);

  // A set is as long as the caller says: shorter than fd_set, or longer.
  long page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages + page, page, PROT_NONE) == 0);
  uint64_t* volatile word = (uint64_t*)(pages + page) - 1;
  *word = 1ULL << fd;
  CHECK(select(fd + 1, (fd_set*)word, NULL, NULL, NULL) == 1 &&
        *word == 1ULL << fd);
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  limit.rlim_cur = limit.rlim_max;
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  if (dup2(fd, FD_SETSIZE) != FD_SETSIZE)
    skip("the hard RLIMIT_NOFILE is too low");
  fd_set two[2] = {0};
  FD_SET(0, &two[1]);
  CHECK(select(FD_SETSIZE + 1, two, NULL, NULL, NULL) == 1 &&
        FD_ISSET(0, &two[1]));
}

static void epoll_events(void) {
  enum { SOCKETS = 4 };
  const uint64_t high = 0xfedcba9876543210;
  int epoll = epoll_create(1), counter[2];
  CHECK(pipe(counter) == 0 && write(counter[1], "!", 1) == 1);
  struct loop loops[SOCKETS];
  for (int i = 0; i < SOCKETS; i++) loops[i] = warm(connect_to_self());
  for (int i = 0; i <= SOCKETS; i++) {
    if (i < SOCKETS) put_and_await(loops[i], "!", 1);
    struct epoll_event event = {EPOLLIN, {.u64 = high + i}};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD,
                    i < SOCKETS ? loops[i].in : counter[0], &event) == 0);
  }
  struct epoll_event events[2 * SOCKETS];
  volatile int none = 0;
  FAILS(epoll_wait(epoll, events, none, 0), EINVAL);
  FAILS(epoll_wait(loops[0].in, events, 1, 0), EINVAL);
  FAILS(epoll_ctl(loops[0].in, EPOLL_CTL_ADD, loops[1].in, events), EINVAL);
  FAILS(epoll_ctl(-1, EPOLL_CTL_ADD, loops[1].in, events), EBADF);
  FAILS(epoll_ctl(epoll, 99, loops[1].in, events), EINVAL);

  // With room for one event, the ready members take turns.
  unsigned seen = 0;
  for (double limit = deadline(); seen != (2U << SOCKETS) - 1;) {
    CHECK(epoll_wait(epoll, events, 1, -1) == 1 && now() < limit);
    CHECK(events[0].events == EPOLLIN && events[0].data.u64 - high <= SOCKETS);
    seen |= 1U << (events[0].data.u64 - high);
  }
  CHECK(epoll_ctl(epoll, EPOLL_CTL_DEL, counter[0], NULL) == 0);
  CHECK(epoll_wait(epoll, events, COUNT(events), -1) == SOCKETS);
}

static void nonblocking_flags(void) {
  struct sockaddr_in address;
  int listener = listen_on(&address);
  int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_TCP);
  CHECK(connect(client, &address, sizeof address) == 0 || errno == EINPROGRESS);
  int server = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
  current_wait = &waits[0];
  current_target = target_of((struct loop){client, server});
  CHECK(accelerated_with((struct loop){client, server}, by_write,
                         by_wait_and_read));
  FAILS(read(client, &(char){0}, 1), EAGAIN);
  FAILS(read(server, &(char){0}, 1), EAGAIN);
  FAILS(connect(server, &address, sizeof address), EISCONN);

  // The flag belongs to the socket, not to the descriptor or the process.
  struct loop loop = warm(connect_to_echo());
  int copy = fcntl64(loop.in, F_DUPFD_CLOEXEC, 50);
  CHECK(fcntl64(copy, F_SETFL, O_NONBLOCK) == 0 &&
        fcntl(loop.in, F_GETFL) & O_NONBLOCK);
  FAILS(read(loop.in, &(char){0}, 1), EAGAIN);
  pid_t child = fork();
  if (child == 0) _exit(fcntl(copy, F_SETFL, 0));
  join(child);
  CHECK(accelerated((struct loop){copy, loop.in}));
  child = fork();
  if (child == 0) _exit(ioctl(copy, FIONBIO, &(int){1}));
  join(child);
  FAILS(read(loop.in, &(char){0}, 1), EAGAIN);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(data_calls),        SCENARIO(wait_calls),
      SCENARIO(bad_arguments),     SCENARIO(null_pointers),
      SCENARIO(errno_is_kept),     SCENARIO(poll_arrays),
      SCENARIO(select_sets),       SCENARIO(epoll_events),
      SCENARIO(nonblocking_flags), {0}};
  return run_alone(scenarios, argc, argv);
}
