// Socket calls before any library's constructor has run.
#include "waits.h"

static struct loop early;
static struct target target;

static void ignore_alarm(int number) { (void)number; }

static void before_constructors(void) {
  on_alarm(ignore_alarm, 0);
  early = connect_to_self();
  target = target_of(early);
  for (int i = 0; i < 20; i++) burst(early);
  CHECK(write(early.out, "!", 1) == 1);
  FOR_EACH_WAIT(each) CHECK(each->call(target) == 1);
  CHECK(close(dup(early.in)) == 0);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const hook)(void) = before_constructors;

static void carry_on(void) {
  CHECK(read(early.in, &(char){0}, 1) == 1 && accelerated(early));
  CHECK(write(early.out, "!", 1) == 1);
  FOR_EACH_WAIT(each) CHECK(each->call(target) == 1);
  alarm_every(SOON_US);
  FAILS(read(early.out, &(char){0}, 1), EINTR);
  alarm_every(0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(carry_on), {0}};
  return run_alone(scenarios, argc, argv);
}
