// Supervises rounds of an echo server and its clients. Each round has new
// processes and another set of disturbances.
#include <sys/mman.h>

#include "clients.h"
#include "server.h"

enum { ALL = 255 };

static int rounds;
static long long connections, echoed, off_tcp;

static pid_t start_process(void (*function)(void)) {
  void* seed = next_seed();
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    seed_thread((uintptr_t)seed);
    function();
  }
  return child;
}

static void stop_for_a_while(pid_t victim) {
  CHECK(kill(victim, SIGSTOP) == 0);
  nap(some_size(9));
  CHECK(kill(victim, SIGCONT) == 0);
}

// Fails if a client has stood still for too long.
static void watch_for_hangs(long* moved, double* limits) {
  for (int i = 0; i < CLIENTS; i++) {
    struct client* client = &progress->clients[i];
    long sum = client->sent + client->echoed;
    if (sum != moved[i] || client->finished || limits[i] == 0) {
      moved[i] = sum;
      limits[i] = now() + 10 * setting("SCENARIO_SLOWDOWN");
    }
    if (now() > limits[i]) CHECK(!"a client hangs");
  }
}

static void supervise(pid_t server, pid_t clients) {
  long moved[CLIENTS] = {0};
  double limits[CLIENTS] = {0};
  double end = now() + 1 + setting("SCENARIO_SLOWDOWN");
  int status;
  while (waitpid(clients, &status, WNOHANG) == 0) {
    CHECK(waitpid(server, NULL, WNOHANG) == 0);
    progress->finishing = now() > end;
    if (!progress->finishing && happens(STOPS, 5))
      stop_for_a_while(below(2) ? server : clients);
    watch_for_hangs(moved, limits);
    nap(20);
  }
  CHECK(status == 0);
  CHECK(kill(server, SIGKILL) == 0 && reap(server) == SIGKILL);
}

static void one_round(void) {
  memset(progress, 0, sizeof *progress);
  listener = listen_on(&server_address);
  CHECK(listen(listener, 4 * CLIENTS) == 0);
  pid_t server = start_process(serve);
  CHECK(close(listener) == 0);
  supervise(server, start_process(run_clients));
  for (int i = 0; i < CLIENTS; i++) echoed += progress->clients[i].echoed;
  rounds++;
  off_tcp += progress->off_tcp;
  connections += progress->connections;
}

// One seed in three has every disturbance, and one has only those that leave a
// lease alone, so that even a short run sees both.
static unsigned disturbances_for(int seed) {
  switch (seed % 3) {
    case 0:
      return ALL & ~(SHORT_CONNECTIONS | SET_USER);
    case 1:
      return SIGNALS | STOPS | PAUSES;
    default:
      return below(ALL + 1);
  }
}

static void run(enum design chosen) {
  static char name[64];
  design = chosen;
  progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(progress != MAP_FAILED);
  double end = now() + setting("SCENARIO_SECONDS");
  for (int seed = setting("SCENARIO_SEED"); now() < end || rounds < 3; seed++) {
    seed_thread(seed * 4ULL + design);
    disturbances = disturbances_for(seed);
    snprintf(name, sizeof name, "--seed %d, disturbances %#x", seed,
             disturbances);
    context = name;
    one_round();
  }
  printf("note: %d rounds, %lld connections, %lld MB, %lld%% on rings\n",
         rounds, connections, echoed >> 20, 100 * off_tcp / echoed);
  CHECK(off_tcp > 0 || !checking());
}

static void thread_per_connection(void) { run(THREAD_PER_CONNECTION); }
static void shared_one_shot(void) { run(SHARED_ONE_SHOT); }
static void shared_edge_triggered(void) { run(SHARED_EDGE_TRIGGERED); }
static void set_per_thread(void) { run(SET_PER_THREAD); }

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(thread_per_connection),
                                              SCENARIO(shared_one_shot),
                                              SCENARIO(shared_edge_triggered),
                                              SCENARIO(set_per_thread),
                                              {0}};
  return run_alone(scenarios, argc, argv);
}
