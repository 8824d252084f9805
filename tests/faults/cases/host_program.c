// Programs that rely on promises of libc and the kernel while they use sockets.
#include "pair.h"

// An upgrade from start to end, with `between` called between round trips.
static void upgrade_anew(void (*between)(void)) {
  struct loop loop = connect_to_echo();
  char data[MESSAGE] = {0};
  for (int round = 0; round < 100; round++) {
    CHECK(write(loop.out, data, MESSAGE) == MESSAGE);
    between();
    CHECK(recv(loop.in, data, MESSAGE, MSG_WAITALL) == MESSAGE);
  }
  warm(loop);
  CHECK(close(loop.in) == 0 && wait(NULL) > 0);
}

// Yielding lets any other thread run while the number is free.
static void reopen_by_close(void) {
  CHECK(close(STDOUT_FILENO) == 0);
  sched_yield();
  CHECK(open("/dev/null", O_WRONLY) == STDOUT_FILENO);
}

static void reopen_by_fclose(void) {
  static FILE* stream;
  CHECK(fclose(stream ? stream : stdin) == 0);
  sched_yield();
  CHECK((stream = fopen("/dev/null", "r")) && fileno(stream) == STDIN_FILENO);
}

static void lowest_descriptor(void) {
  for (int client = 0; client < 100; client++) {
    upgrade_anew(client % 2 ? reopen_by_close : reopen_by_fclose);
  }
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(lowest_descriptor), {0}};
  return run_alone(scenarios, argc, argv);
}
