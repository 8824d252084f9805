// Calls that the process has never made before, at moments when the loader is
// busy or has something to say.
#include <link.h>
#include <sys/syscall.h>

#include "waits.h"

static void do_nothing(void) {}

static void make_first_calls(void) {
  struct loop loop = warm(connect_to_self());
  struct target target = target_of(loop);
  CHECK(write(loop.out, "!", 1) == 1);
  FOR_EACH_WAIT(each) CHECK(each->call(target) == 1);
  CHECK(close(dup(loop.in)) == 0 && shutdown(loop.out, SHUT_WR) == 0);
  CHECK(signal(SIGUSR1, SIG_IGN) != SIG_ERR);
  CHECK(pthread_atfork(do_nothing, NULL, NULL) == 0);
  // It has the size of libuv's ring, and lacks its parameters.
  CHECK(syscall(SYS_io_uring_setup, 256, NULL) == -1);
}

static bool worked;

void* plugin_worker(void* unused) {
  make_first_calls();
  worked = true;
  return unused;
}

static void during_dlopen(void) {
  char path[4096];
  snprintf(path, sizeof path, "%s/library_waits_for_thread",
           getenv("SCENARIO_HELPERS"));
  CHECK(dlopen(path, RTLD_NOW) && worked);
}

static int wait_for_worker(struct dl_phdr_info* object, size_t size,
                           void* unused) {
  (void)object, (void)size;
  CHECK(pthread_join(start_thread(plugin_worker, unused), NULL) == 0);
  return 1;
}

static void during_dl_iterate_phdr(void) {
  CHECK(dl_iterate_phdr(wait_for_worker, NULL) == 1 && worked);
}

static void before_dlerror(void) {
  CHECK(!dlopen("no-such-library", RTLD_NOW));
  make_first_calls();
  const char* text = dlerror();
  CHECK(text && strstr(text, "no-such-library"));
}

static void after_dlerror(void) {
  CHECK(!dlopen("no-such-library", RTLD_NOW));
  const char* text = dlerror();
  char copy[256];
  snprintf(copy, sizeof copy, "%s", text);
  make_first_calls();
  CHECK(strcmp(text, copy) == 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(during_dlopen),
                                              SCENARIO(during_dl_iterate_phdr),
                                              SCENARIO(before_dlerror),
                                              SCENARIO(after_dlerror),
                                              {0}};
  return run_alone(scenarios, argc, argv);
}
