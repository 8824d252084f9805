// Linked statically, so LD_PRELOAD is in its environment but has no effect.
#include "peer.h"

static void say_goodbye(void) {
  send_pattern(1000);
  CHECK(close(conn) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(say_goodbye), {0}};
  return run_scenario(scenarios, argc, argv);
}
