// A program whose thread-local variables are larger than a modest stack.
#include "pair.h"

static _Thread_local volatile char scratch[4 << 20];

static void large(void) {
  scratch[0] = 1;
  warm(connect_to_echo());
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(large), {0}};
  return run_alone(scenarios, argc, argv);
}
