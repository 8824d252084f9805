// Code that finds libc's functions without looking in the global scope first.
#include "pair.h"

static const char* plugin_path(void) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/library_plugin", getenv("SCENARIO_HELPERS"));
  return path;
}

static void* find(void* handle, const char* name) {
  CHECK(handle);
  void* function = dlsym(handle, name);
  CHECK(function);
  return function;
}

// Mixes the program's own calls with `put` and `get`.
static void take_turns(struct loop loop, transfer* put, transfer* get) {
  CHECK(write(loop.out, "1", 1) == 1 && put(loop.out, "2", 1) == 1 &&
        write(loop.out, "3", 1) == 1);
  char text[4] = {0};
  CHECK(read(loop.in, text, 1) == 1 && get(loop.in, text + 1, 1) == 1 &&
        read(loop.in, text + 2, 1) == 1);
  CHECK(strcmp(text, "123") == 0);
  put_and_await(loop, "4", 1);
  CHECK(fcntl(loop.in, F_SETFL, O_NONBLOCK) == 0);
  CHECK(get(loop.in, text, 1) == 1 && text[0] == '4');
  CHECK(fcntl(loop.in, F_SETFL, 0) == 0);
}

static void share_rings(struct loop loop, transfer* put, transfer* get) {
  take_turns(loop, put, get);
  CHECK(accelerated_with(loop, put, get));
}

static void deep_binding(void) {
  struct loop loop = warm(connect_to_self());
  void* plugin = dlopen(plugin_path(), RTLD_LAZY | RTLD_DEEPBIND);
  share_rings(loop, find(plugin, "plugin_write"), find(plugin, "plugin_read"));
}

static void libc_handle(void) {
  void* libc = dlopen("libc.so.6", RTLD_NOW);
  transfer* put = find(libc, "write");
  transfer* get = find(libc, "read");
  share_rings(warm(connect_to_self()), put, get);
}

static void by_version(void) {
  transfer* put = dlvsym(RTLD_DEFAULT, "write", "GLIBC_2.2.5");
  if (!put) skip("libc has other versions on this processor");
  share_rings(warm(connect_to_self()), put, by_read);
}

typedef void request(const char* name, void** result);

static void next_from_plugin(void) {
  request* find_next =
      find(dlopen(plugin_path(), RTLD_NOW), "plugin_find_next");
  void* put;
  find_next("write", &put);
  CHECK(put);
  share_rings(warm(connect_to_self()), put, by_read);
}

static void callers_are_kept(void) {
  void* plugin =
      dlopen("$ORIGIN/library_plugin", RTLD_NOW | RTLD_DEEPBIND | RTLD_GLOBAL);
  void* result;
  ((request*)find(plugin, "plugin_open"))("$ORIGIN/library_plugin", &result);
  CHECK(result == plugin);
  // The plug-in comes after the program, but not after itself.
  CHECK(dlsym(RTLD_NEXT, "plugin_open") == find(plugin, "plugin_open"));
  ((request*)find(plugin, "plugin_find_next"))("plugin_open", &result);
  CHECK(!result && dlerror());
}

static void other_namespace(void) {
  struct loop loop = warm(connect_to_self());
  void* plugin = dlmopen(LM_ID_NEWLM, plugin_path(), RTLD_NOW);
  take_turns(loop, find(plugin, "plugin_write"), find(plugin, "plugin_read"));
}

static void other_preload(void) {
  struct loop loop = warm(connect_to_self());
  void* plugin = dlopen(plugin_path(), RTLD_NOW | RTLD_DEEPBIND);
  take_turns(loop, find(plugin, "plugin_write"), find(plugin, "plugin_read"));
  int* count = dlsym(RTLD_DEFAULT, "counted_writes");
  CHECK(count && *count > 0);
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(deep_binding),     SCENARIO(libc_handle),
      SCENARIO(by_version),       SCENARIO(next_from_plugin),
      SCENARIO(callers_are_kept), SCENARIO(other_namespace),
      SCENARIO(other_preload),    {0}};
  return run_alone(scenarios, argc, argv);
}
