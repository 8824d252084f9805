// Another preload, which wraps write in the usual way.
#include <dlfcn.h>
#include <unistd.h>

int counted_writes;

ssize_t write(int fd, const void* data, size_t size) {
  ssize_t (*next)(int, const void*, size_t) = dlsym(RTLD_NEXT, "write");
  counted_writes++;
  return next(fd, data, size);
}
