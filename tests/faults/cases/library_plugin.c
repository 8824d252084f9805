// A plug-in that uses sockets, and asks the loader for things on its own
// behalf.
#include <dlfcn.h>
#include <unistd.h>

// What the plug-in was bound to when its constructor ran.
static ssize_t (*volatile early_write)(int, const void*, size_t);

__attribute__((constructor)) static void start(void) { early_write = write; }

ssize_t plugin_write(int fd, char* data, size_t size) {
  return early_write(fd, data, size);
}

ssize_t plugin_read(int fd, char* data, size_t size) {
  return read(fd, data, size);
}

// The results go through pointers, so that neither call is a tail call.
void plugin_open(const char* path, void** handle) {
  *handle = dlopen(path, RTLD_NOW);
}

void plugin_find_next(const char* name, void** function) {
  *function = dlsym(RTLD_NEXT, name);
}
