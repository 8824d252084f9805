// Connections made when something has run out. The room that is left grows step
// by step, so that the upgrade fails at each point of its way.
#include <sys/resource.h>

#include "pair.h"

static void set_soft_limit(int resource, rlim_t value) {
  struct rlimit limit;
  CHECK(getrlimit(resource, &limit) == 0);
  limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
  CHECK(setrlimit(resource, &limit) == 0);
}

static int epoll;

static ssize_t by_wait_and_read(int fd, char* data, size_t size) {
  static bool turn;
  CHECK((turn = !turn)
            ? epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1
            : poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) == 1);
  return read(fd, data, size);
}

struct shortage {
  void (*begin)(long room);
  void (*end)(void);
};

enum moment { BEFORE_TRAFFIC, AFTER_UPGRADE };

static void talk_during(struct shortage shortage, long room,
                        enum moment moment) {
  // Twice the same connection: as the opener's peer, and as both ends.
  for (int self = 0; self < 2; self++) {
    pid_t child = fork();
    if (child != 0) {
      join(child);
      continue;
    }
    struct loop loop = self ? connect_to_self() : connect_to_echo();
    epoll = epoll_create1(0);
    if (moment == AFTER_UPGRADE) warm(loop);
    long long before = loopback_bytes();
    shortage.begin(room);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, loop.in,
                    &(struct epoll_event){.events = EPOLLIN}) == 0);
    enum { BURSTS = 8 };
    for (int i = 0; i < BURSTS; i++) {
      burst_with(loop, by_write, by_wait_and_read);
      CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) == 0);
    }
    CHECK(write(loop.out, "last", 4) == 4 && shutdown(loop.out, SHUT_WR) == 0);
    CHECK(recv(loop.in, (char[8]){0}, 8, MSG_WAITALL) == 4);
    shortage.end();
    // Proves that the shortage was real.
    if (room == 0 && moment == BEFORE_TRAFFIC)
      CHECK(loopback_bytes() - before > BURSTS * BURST * MESSAGE);
    _exit(!accelerated(connect_to_self()));
  }
}

static void try_rooms(struct shortage shortage, long step, long most) {
  static char name[32];
  context = name;
  for (long room = 0; room <= most; room += step + room / 3) {
    snprintf(name, sizeof name, "room %ld", room);
    talk_during(shortage, room, BEFORE_TRAFFIC);
  }
  context = "after the upgrade";
  talk_during(shortage, 0, AFTER_UPGRADE);
}

enum { FILE_LIMIT = 256 };
static int fillers[FILE_LIMIT], filler_count;

// Frees the highest numbers, which is where a library would put its own, and
// the lowest.
static void take_descriptors(long room) {
  set_soft_limit(RLIMIT_NOFILE, FILE_LIMIT);
  for (int fd; (fd = dup(STDERR_FILENO)) >= 0;) fillers[filler_count++] = fd;
  CHECK(errno == EMFILE);
  for (long i = 1; i < room; i++) CHECK(close(fillers[--filler_count]) == 0);
  if (room > 0) {
    CHECK(close(fillers[0]) == 0);
    fillers[0] = fillers[--filler_count];
  }
}

static void release_descriptors(void) {
  while (filler_count > 0) CHECK(close(fillers[--filler_count]) == 0);
  set_soft_limit(RLIMIT_NOFILE, RLIM_INFINITY);
}

static void take_memory(long room) {
  volatile char stack[256 * 1024];  // The stack could not grow afterwards.
  for (size_t i = 0; i < sizeof stack; i += 1024) stack[i] = 0;
  char text[128] = {0};
  int fd = open("/proc/self/statm", O_RDONLY);
  CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
  set_soft_limit(RLIMIT_AS, atol(text) * sysconf(_SC_PAGESIZE) + room);
  static void* volatile taken;
  for (size_t size = 4096; room == 0 && size > 0; size -= 16) {
    do taken = malloc(size);
    while (taken);
  }
}

static void release_memory(void) { set_soft_limit(RLIMIT_AS, RLIM_INFINITY); }

// This limit also holds for a memfd, and to exceed it raises SIGXFSZ.
static void limit_file_size(long room) { set_soft_limit(RLIMIT_FSIZE, room); }
static void allow_file_size(void) {
  set_soft_limit(RLIMIT_FSIZE, RLIM_INFINITY);
}

// From outside, since a listening process would start its thread before a call
// of its own.
static void refuse_threads(long room) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NPROC, &limit) == 0);
  limit.rlim_cur = room;
  pid_t child = fork();
  if (child == 0) _exit(prlimit(getppid(), RLIMIT_NPROC, &limit, NULL) != 0);
  join(child);
}
static void allow_threads(void) { set_soft_limit(RLIMIT_NPROC, RLIM_INFINITY); }

static void descriptors(void) {
  try_rooms((struct shortage){take_descriptors, release_descriptors}, 1, 20);
}
static void memory(void) {
  try_rooms((struct shortage){take_memory, release_memory}, 32 << 10, 16 << 20);
}
static void file_size(void) {
  try_rooms((struct shortage){limit_file_size, allow_file_size}, 32 << 10,
            1 << 20);
}
static void threads(void) {
  if (getuid() == 0) CHECK(setuid(12345) == 0);
  refuse_threads(0);
  pid_t child = fork();
  if (child == 0) _exit(0);
  if (child > 0)
    skip("RLIMIT_NPROC does not bind this user, who is root outside");
  allow_threads();
  try_rooms((struct shortage){refuse_threads, allow_threads}, 1, 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(descriptors),
                                              SCENARIO(memory),
                                              SCENARIO(file_size),
                                              SCENARIO(threads),
                                              {0}};
  return run_alone(scenarios, argc, argv);
}
