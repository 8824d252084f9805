// Two processes stream to each other while this one stops and kills them at
// random moments.
#include <stdatomic.h>
#include <sys/mman.h>

#include "pair.h"

enum { PERIOD = 251 * 241, LARGEST = 256 * 1024 };
enum traffic { ONE_WAY, BOTH_WAYS, TRAFFIC_KINDS };

// In shared memory, so that it outlives its process.
struct side {
  pid_t pid;
  _Atomic uint64_t
      sent;  // Counted after the call returns, so it may lag but never leads.
  _Atomic uint64_t received;
  atomic_bool was_reset;
};

static struct side* sides;
static char pattern[PERIOD + LARGEST];
static int kills, stops, on_rings, resets;

static int below(int limit) { return (int)(random() % limit); }

static size_t some_size(void) { return 1 + below(below(2) ? 2000 : LARGEST); }

// Returns whether the direction is still open.
static bool open_after(ssize_t count, struct side* self) {
  if (count >= 0 || errno == EAGAIN) return count != 0;
  CHECK(errno == ECONNRESET || errno == EPIPE);
  if (errno == ECONNRESET) self->was_reset = true;
  return false;
}

static bool send_some(int fd, struct side* self, int flags) {
  ssize_t count = send(fd, pattern + self->sent % PERIOD, some_size(),
                       flags | MSG_NOSIGNAL);
  if (count > 0) self->sent += count;
  return open_after(count, self);
}

static bool receive_some(int fd, struct side* self, int flags) {
  static char data[LARGEST];
  ssize_t count = recv(fd, data, some_size(), flags);
  if (count > 0) {
    CHECK(memcmp(data, pattern + self->received % PERIOD, count) == 0);
    self->received += count;
  }
  return open_after(count, self);
}

static void stream_both_ways(int fd, struct side* self, bool restless) {
  int epoll = watch(fd, EPOLLIN | EPOLLOUT, 0);
  for (bool sending = true; receive_some(fd, self, MSG_DONTWAIT);) {
    if (sending) sending = send_some(fd, self, MSG_DONTWAIT);
    if (restless && below(200) == 0) hand_back();
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1 ||
          errno == EINTR);
  }
}

// A restless end keeps asking for hand-backs, so that signals also land in
// those.
static void stream(int fd, int side, enum traffic traffic, bool restless) {
  struct side* self = &sides[side];
  if (traffic == BOTH_WAYS) {
    stream_both_ways(fd, self, restless);
  } else {
    while ((side == 0 ? send_some : receive_some)(fd, self, 0)) {
      if (restless && below(200) == 0) hand_back();
    }
  }
  _exit(0);
}

static void start_sides(enum traffic traffic, int restless) {
  struct sockaddr_in address;
  int listener = listen_on(&address), server = below(2);
  memset(sides, 0, 2 * sizeof *sides);
  for (int side = 0; side < 2; side++) {
    pid_t child = fork();
    if (child == 0) {
      srandom(random() + side);
      stream(side == server ? accept_once(listener) : dial(&address), side,
             traffic, side == restless);
    }
    sides[side].pid = child;
  }
  CHECK(close(listener) == 0);
}

// Waits for the stream to advance, and returns whether it did so off lo.
static bool advances_on_ring(uint64_t amount) {
  long long before = loopback_bytes();
  // Bytes that were already on their way prove nothing.
  uint64_t start = sides[0].sent;
  for (double limit = deadline(); sides[1].received < start + amount;
       usleep(200)) {
    if (now() > limit) CHECK(!"the stream hangs");
  }
  return (uint64_t)(loopback_bytes() - before) <
         (sides[1].received - start) / 32;
}

static void stop(int side) {
  int status;
  CHECK(kill(sides[side].pid, SIGSTOP) == 0);
  CHECK(waitpid(sides[side].pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status));
  stops++;
  // Some stops are shorter than a stall, and some longer.
  usleep(below(below(3) ? 5000 : 250000));
}

static void kill_and_check(int victim, enum traffic traffic,
                           bool survivor_is_stopped) {
  struct side* survivor = &sides[1 - victim];
  int status;
  CHECK(kill(sides[victim].pid, SIGKILL) == 0 &&
        waitpid(sides[victim].pid, &status, 0) > 0);
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  kills++;
  if (survivor_is_stopped) CHECK(kill(survivor->pid, SIGCONT) == 0);
  for (double limit = deadline(); waitpid(survivor->pid, &status, WNOHANG) == 0;
       usleep(500)) {
    if (now() > limit) CHECK(!"the survivor hangs");
  }
  CHECK(status == 0);
  CHECK(survivor->received <= sides[victim].sent + LARGEST);
  CHECK(survivor->received >= sides[victim].sent || survivor->was_reset);
  // A writer that had nothing to read leaves all it wrote, unless the ring is
  // an RDMA one.
  if (traffic == ONE_WAY && !getenv("SMCSOCK_MAP_RINGS"))
    CHECK(survivor->received >= sides[victim].sent);
  resets += survivor->was_reset;
}

static void one_connection(void) {
  enum traffic traffic = below(TRAFFIC_KINDS);
  int restless = below(10);
  start_sides(traffic, restless);
  advances_on_ring(1);
  // The others are hit during an upgrade or a hand-back, if luck has it.
  if (restless >= 3 && checking()) {
    for (double limit = deadline(); !advances_on_ring(2 * LARGEST);)
      CHECK(now() < limit);
  }
  for (int rounds = below(3); rounds > 0; rounds--) {
    usleep(below(3000));
    int side = below(2);
    on_rings += advances_on_ring(2 * LARGEST);
    stop(side);
    CHECK(kill(sides[side].pid, SIGCONT) == 0);
    advances_on_ring(16 * LARGEST);
  }
  usleep(below(3000));
  int victim = below(2), stopped = below(6);
  on_rings += advances_on_ring(2 * LARGEST);
  if (stopped < 2) stop(stopped);
  kill_and_check(victim, traffic, stopped == 1 - victim);
}

static void at_random(void) {
  static char name[64];
  sides = mmap(NULL, 2 * sizeof *sides, PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = pattern_at(i);
  int first = setting("SCENARIO_SEED");
  for (int seed = first; kills + stops < setting("SCENARIO_SIGNALS"); seed++) {
    snprintf(name, sizeof name, "--seed %d", seed);
    context = name;
    srandom(seed);
    one_connection();
  }
  printf(
      "note: seed %d: %d kills and %d stops, %d of them on rings; %d "
      "resets\n",
      first, kills, stops, on_rings, resets);
  CHECK(on_rings > 0 || !checking());
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(at_random), {0}};
  return run_alone(scenarios, argc, argv);
}
